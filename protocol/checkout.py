"""What a journal holds about files that went between the user's checkout and a session's worktree.

This is a stored format, under the same rules as `records`.
"""

import msgspec

APPLIES_KEPT = 20
"""How many applies in a row can be taken back."""


class SharedFiles(msgspec.Struct, frozen=True):
    """The files that both sides last had. It is the base of each three-way merge between them."""

    tree: str
    commits: tuple[str, ...]
    """The commits whose changes the tree already accounts for."""


class Borrowed(msgspec.Struct, frozen=True):
    """Uncommitted work of the user's that was copied into the worktree, as the difference of two trees."""

    tip: str
    """The session's tip at that time."""
    before: str
    after: str


class CheckoutTrees(msgspec.Struct, frozen=True):
    staged: str
    files: str


class TransferEvidence(msgspec.Struct, frozen=True, tag="transfer"):
    """Files to write on one side. Its two checkpoints hold only the paths that it touches."""

    before: str
    after: str
    shared: SharedFiles | None
    """What both sides share once it has succeeded."""
    shared_before: SharedFiles | None
    replaced: str
    """The tree of that side's files before."""
    notes: tuple[str, ...] = ()
    """What to tell the user if it succeeds."""
    borrowed: Borrowed | None = None
    finishes_itself: bool = False
    """It is finished after a crash, with no word from the user."""

    def has_the_files_of(self, other: "TransferEvidence") -> bool:
        return (self.before, self.after) == (other.before, other.after)

    def reverses(self, other: "TransferEvidence") -> bool:
        return (self.before, self.after) == (other.after, other.before)
