"""The command that takes back one file's part of a diff, or one hunk of it."""

import re
import shlex

from protocol.errors import Code, Refusal
from supervisor.git.program import Git

_HUNK = re.compile(rb"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_EDITED = re.compile(rb"\Adiff --git .*\nindex (\w+)\.\.(\w+) 100(?:644|755)\n--- ")
_DIFF = ("diff-tree", "-r", "-p", "-M", "--full-index", "--no-ext-diff", "--no-textconv")
_REFUSAL = "{ echo 'Nothing was reverted: the file has changed there since.'; exit 1; }"


async def command(git: Git, folder: str, sides: list[str], paths: list[str], hunk: int | None) -> str:
    """Nothing is placed by its context, which could match a part of the file that merely looks alike."""
    # A path must not also match what is in a folder of its name.
    named = [spec for path in paths for spec in (f":(literal){path}", f":(exclude,literal){path}/")]
    diff = [*_DIFF, *sides, "--", *named]
    patch = await git.output("--no-literal-pathspecs", *diff)
    if not patch:
        raise Refusal(Code.NOTHING_PENDING, f"That diff has no change to {paths[0]} that can be reverted.")
    if edited := _EDITED.match(patch):
        old, new = edited[1].decode(), edited[2].decode()
        wanted = await _without_the_hunk(git, patch, old, new, hunk) if hunk else old
        steps = _merging(paths[0], new, wanted)
    elif hunk:
        raise Refusal(Code.BAD_REQUEST, "This file can be reverted only as a whole.")
    else:
        whole_files = shlex.join(["git", diff[0], "--binary", "--unified=99999999", *diff[1:]])
        steps = f"{whole_files} | git apply --reverse --whitespace=nowarn"
    return f"set -o pipefail; cd {shlex.quote(folder)} && {steps} || {_REFUSAL}"


async def _without_the_hunk(git: Git, patch: bytes, old: str, new: str, hunk: int) -> str:
    """Stores the new text with one hunk's lines as they were, and returns the id of that."""
    headers = _HUNK.findall(patch)
    if hunk > len(headers):
        raise Refusal(Code.BAD_REQUEST, f"There is no hunk {hunk}.")
    old_start, old_count, new_start, new_count = (int(number or 1) for number in headers[hunk - 1])
    before, after = [re.split(rb"(?<=\n)", await git.output("cat-file", "blob", blob)) for blob in (old, new)]
    old_first = max(old_start - 1, 0)
    new_first = max(new_start - 1, 0)
    after[new_first : new_first + new_count] = before[old_first : old_first + old_count]
    return (await git.text("hash-object", "-w", "--no-filters", "--stdin", stdin=b"".join(after))).strip()


def _merging(path: str, base: str, wanted: str) -> str:
    """A three-way merge keeps what has changed elsewhere in the file, and fails on a conflict."""
    file = shlex.quote(f"./{path}")
    content = f"git cat-file --filters --path={shlex.quote(path)}"
    steps = (
        f"test ! -L {file}",
        "scratch=$(mktemp -d)",
        f'{content} {base} > "$scratch/base"',
        f'{content} {wanted} > "$scratch/wanted"',
        f'git merge-file --quiet --stdout {file} "$scratch/base" "$scratch/wanted" > "$scratch/merged"',
        f'cat "$scratch/merged" > {file}',
    )
    return " && ".join(steps)
