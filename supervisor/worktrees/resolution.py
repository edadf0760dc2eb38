"""What is said about a Git operation that has stopped, and the commands that go on with it."""

import shlex
from collections.abc import Sequence

from protocol.conflicts import kind_of
from protocol.records import Conflict, GitOperation
from supervisor.sessions.conflict_messages import described

CAN_CONTINUE: tuple[GitOperation, ...] = ("merge", "rebase", "cherry-pick", "revert", "am")
# A side that has no such file deletes it. A binary file or a link is taken whole.
_TAKE = """git rev-parse -q --verify ":{stage}:$1" >/dev/null || exec git rm -q -f -- "$1"
git checkout -q --{side} -- "$1" && sides=$(mktemp -d) || exit
for n in 1 2 3; do git cat-file --filters ":$n:$1" >"$sides/$n" 2>/dev/null || rm "$sides/$n"; done
if [ ! -h "$1" ] && git merge-file --{side} "$sides/2" "$sides/1" "$sides/3" 2>/dev/null
then cat "$sides/2" >"$1"; fi
git add -- "$1"
"""
# A file that still has markers is left as it is.
_ACCEPT = 'grep -sqE "^(<{7,}|>{7,})( |$)" -- "$1" || git add -A -- "$1"'


def prompt(conflict: Conflict) -> str:
    files = "\n".join(f"- {file.path}: {kind_of(conflict, file)}" for file in conflict.files)
    return (
        f"{described(conflict)} In Git's terms, ours is {conflict.ours} and theirs is {conflict.theirs}. "
        "Resolve each file so that the intent of both sides is kept, mark it with git add or git rm, "
        f"and run the tests.\n\n{files}"
    ).strip()


def command_to_take(side: str, conflict: Conflict, paths: Sequence[str]) -> str:
    """Builds the command that gives conflicting hunks to one side. With no paths, it covers every file."""
    take = _TAKE.format(side=side, stage=2 if side == "ours" else 3)
    # Git forgets the sides of a file that was added, but can still bring them back.
    marked = _marked_among(conflict, paths)
    unresolve = (
        [f"git update-index --unresolve {shlex.join(f'./{path}' for path in marked)}"] if marked else []
    )
    return "; ".join([*unresolve, _for_each_unmerged(paths, take)])


def command_to_accept(conflict: Conflict, paths: Sequence[str]) -> str:
    marked = _marked_among(conflict, paths)
    add_again = [f"git add -A -- {shlex.join(marked)}"] if marked else []
    return "; ".join([_for_each_unmerged(paths, _ACCEPT), *add_again])


def _marked_among(conflict: Conflict, paths: Sequence[str]) -> list[str]:
    marked = [file.path for file in conflict.files if file.kind == "markers"]
    return [path for path in marked if path in paths or not paths]


def _for_each_unmerged(paths: Sequence[str], script: str) -> str:
    # Not `git diff`, which may lock the index after it has printed, just when the script needs it.
    listing = f"git diff-files --name-only --diff-filter=U -z -- {shlex.join(paths)}"
    return f"export GIT_LITERAL_PATHSPECS=1; {listing} | xargs -0 -r -n1 sh -c {shlex.quote(script)} -"


def command_to_abort(conflict: Conflict, branch: str) -> str:
    commands = {
        "bisect": "git bisect reset",
        "checkout": f"git switch {shlex.quote(branch)}",
        "none": "git reset --merge",
    }
    command = commands.get(conflict.operation, f"git {conflict.operation} --abort")
    return f"git update-index -q --refresh >/dev/null; {command}"
