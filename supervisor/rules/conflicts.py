"""What is said about a Git operation that has stopped, and the commands that go on with it."""

import shlex
from collections.abc import Sequence

from protocol.errors import Code, Refusal
from protocol.records import Conflict, ConflictedFile, GitOperation
from protocol.session import Session
from supervisor.rules.messages import name_some

SOURCE = "resolve"
"""Of a turn that carries out one of the user's choices."""
CAN_CONTINUE: tuple[GitOperation, ...] = ("merge", "rebase", "cherry-pick", "revert", "am")
_WHAT: dict[GitOperation, str] = {
    "merge": "The merge of {theirs} into {ours}",
    "rebase": "The rebase of {theirs} onto {ours}",
    "cherry-pick": "The cherry-pick of {theirs}",
    "revert": "The revert of {theirs}",
    "am": "Applying patches",
    "bisect": "A bisect",
    "checkout": "A checkout of {theirs}",
    "none": "Applying a stash or a patch",
}
_KINDS = {
    "both_modified": "changed on both sides",
    "both_added": "added on both sides",
    "deleted_by_us": "deleted on {ours}, changed on {theirs}",
    "deleted_by_them": "changed on {ours}, deleted on {theirs}",
    "renamed": "moved differently on the two sides",
    "markers": "still has conflict markers",
}


def described(conflict: Conflict) -> str:
    what = _WHAT[conflict.operation].format(ours=conflict.ours, theirs=conflict.theirs)
    if not conflict.files:
        return f"{what} is not finished."
    return f"{what} has conflicts in {name_some([file.path for file in conflict.files], conflict.total)}."


def kind_of(conflict: Conflict, file: ConflictedFile) -> str:
    kind = _KINDS[file.kind].format(ours=conflict.ours, theirs=conflict.theirs)
    return f"{kind}, binary" if file.binary else kind


def require_none(session: Session, doing: str) -> None:
    if session.conflict:
        raise Refusal(
            Code.CONFLICT,
            f"{described(session.conflict)} Before you {doing}, finish or abort that: "
            f"/resolve, or `tinyharness resolve {session.id}`.",
        )


def why_uncommitted(conflict: Conflict, session: str) -> str:
    return (
        f"{described(conflict)} Nothing is committed until that is finished or aborted: "
        f"/resolve, or `tinyharness resolve {session}`."
    )


def prompt(conflict: Conflict) -> str:
    files = "\n".join(f"- {file.path}: {kind_of(conflict, file)}" for file in conflict.files)
    return (
        f"{described(conflict)} In Git's terms, ours is {conflict.ours} and theirs is {conflict.theirs}. "
        "Resolve each file so that the intent of both sides is kept, mark it with git add or git rm, "
        f"and run the tests.\n\n{files}"
    ).strip()


def command_to_take(side: str, paths: Sequence[str]) -> str:
    """With no paths, for every unmerged file. A side that has no such file deletes it."""
    stage = 2 if side == "ours" else 3
    one = (
        f'if git rev-parse -q --verify ":{stage}:$1" >/dev/null; '
        f'then git checkout -q --{side} -- "$1" && git add -- "$1"; else git rm -q -f -- "$1"; fi'
    )
    return _for_each_unmerged(paths, one)


def command_to_accept(paths: Sequence[str]) -> str:
    """A file that still has markers is left as it is."""
    one = 'grep -sqE "^(<{7,}|>{7,})( |$)" -- "$1" || git add -A -- "$1"'
    return _for_each_unmerged(paths, one)


def _for_each_unmerged(paths: Sequence[str], script: str) -> str:
    listing = f"git diff --name-only --diff-filter=U -z -- {shlex.join(paths)}"
    return f"export GIT_LITERAL_PATHSPECS=1; {listing} | xargs -0 -r -n1 sh -c {shlex.quote(script)} -"


def command_to_abort(conflict: Conflict, branch: str) -> str:
    commands = {
        "bisect": "git bisect reset",
        "checkout": f"git switch {shlex.quote(branch)}",
        "none": "git reset --merge",
    }
    command = commands.get(conflict.operation, f"git {conflict.operation} --abort")
    return f"git update-index -q --refresh >/dev/null; {command}"
