"""How a conflict is put into words, the same in every client."""

from typing import Literal

from protocol.records import Conflict, ConflictedFile, ConflictKind, GitOperation

ConflictChoice = Literal["ours", "theirs", "done", "agent", "abort"]

RESOLVE = "resolve"
"""The source of a turn that carries out one of the user's choices."""
CHOICES: dict[ConflictChoice, str] = {
    "ours": "Take {ours}",
    "theirs": "Take {theirs}",
    "done": "Done by hand",
    "agent": "Hand it to the agent",
    "abort": "Abort",
}
_OPERATIONS: dict[GitOperation, str] = {
    "merge": "The merge of {theirs} into {ours}",
    "rebase": "The rebase of {theirs} onto {ours}",
    "cherry-pick": "The cherry-pick of {theirs}",
    "revert": "The revert of {theirs}",
    "am": "Applying patches",
    "bisect": "A bisect",
    "checkout": "A checkout of {theirs}",
    "none": "Applying a stash or a patch",
}
_KINDS: dict[ConflictKind, str] = {
    "both_modified": "changed on both sides",
    "both_added": "added on both sides",
    "deleted_by_us": "deleted on {ours}, changed on {theirs}",
    "deleted_by_them": "changed on {ours}, deleted on {theirs}",
    "renamed": "moved differently on the two sides",
    "markers": "still has conflict markers",
}


def operation_of(conflict: Conflict) -> str:
    return _OPERATIONS[conflict.operation].format(ours=conflict.ours, theirs=conflict.theirs)


def headline(conflict: Conflict) -> str:
    what = operation_of(conflict)
    if not conflict.files:
        return f"{what} is not finished."
    return f"{what} has conflicts in {conflict.total} file{'' if conflict.total == 1 else 's'}."


def kind_of(conflict: Conflict, file: ConflictedFile) -> str:
    kind = _KINDS[file.kind].format(ours=conflict.ours, theirs=conflict.theirs)
    return f"{kind}, binary" if file.binary else kind


def choices(conflict: Conflict) -> dict[ConflictChoice, str]:
    """The choices that apply to this conflict, with their labels."""
    offered = {
        name: label.format(ours=conflict.ours, theirs=conflict.theirs) for name, label in CHOICES.items()
    }
    if conflict.operation in ("bisect", "checkout") and not conflict.files:
        return {"abort": "Go back to the session's branch"}
    if not conflict.files:
        return {"done": "Finish it", "abort": offered["abort"]}
    return offered


def file_lines(conflict: Conflict, most: int | None = None) -> list[str]:
    shown = conflict.files[:most]
    lines = [f"{file.path}: {kind_of(conflict, file)}" for file in shown]
    return lines + ([f"and {conflict.total - len(shown)} more"] if conflict.total > len(shown) else [])


def listing(conflict: Conflict, prefix: str) -> str:
    """Describes the whole conflict, and how to type each choice after `prefix`."""
    steps = [f"{prefix} {name:6}  {label}" for name, label in choices(conflict).items()]
    if conflict.total > 1:
        steps.append(f"To settle only some files, name them: {prefix} theirs PATH")
    return "\n".join([headline(conflict), *(f"  {line}" for line in file_lines(conflict)), *steps])
