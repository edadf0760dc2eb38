"""Git's own record of an operation that has stopped, such as a merge at a conflict."""

import re
from pathlib import Path

import msgspec

from protocol.records import GitOperation
from supervisor.git.untrusted_folder import UntrustedFolder

_FOLDERS = ("rebase-merge", "rebase-apply", "sequencer")
_NAMING_COMMITS = ("MERGE_HEAD", "MERGE_AUTOSTASH", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD")
_BISECT_FILES = ("BISECT_START", "BISECT_LOG", "BISECT_TERMS", "BISECT_NAMES", "BISECT_EXPECTED_REV")
_FILES = (*_NAMING_COMMITS, *_BISECT_FILES, "MERGE_MSG", "MERGE_MODE")
# The first of these files that exists names the operation. A rebase can be in the middle of a merge.
_SIGNS: dict[str, GitOperation] = {
    "rebase-apply/applying": "am",
    "rebase-apply/next": "rebase",
    "rebase-merge/onto": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer/todo": "cherry-pick",
    "BISECT_START": "bisect",
}
_HOLDS_IDS = re.compile(rf"{'|'.join(_NAMING_COMMITS)}|.*/(onto|orig-head|autostash|amend|head|abort-safety)")
_HOLDS_TEXT = re.compile(
    r"MERGE_MSG|MERGE_MODE|BISECT_LOG|rebase-apply/(next|last|applying|rebasing)"
    r"|rebase-merge/(done|end|msgnum|interactive|message.*|author-script|stopped-sha|patch|current-fixups"
    r"|rewritten-.*|(drop|keep)_redundant_commits)"
)
_HOLDS_STEPS = ("rebase-merge/git-rebase-todo", "sequencer/todo")
_HARMLESS_STEP = re.compile(
    rb"(pick|revert|reword|edit|squash|fixup|drop|break|noop|label|reset|merge|[presfdb])\b"
)
OBJECT_ID = re.compile(rb"[0-9a-f]{40}|[0-9a-f]{64}")


class Unfinished(msgspec.Struct, frozen=True):
    detached_at: str | None = None
    """Where HEAD is, if not on the session's branch."""
    files: dict[str, bytes] = {}
    """The operation's state files, by their names in the Git directory."""

    @property
    def operation(self) -> GitOperation | None:
        if self.files.get("sequencer/todo", b"").startswith(b"revert"):
            return "revert"
        return _operation_in(self.files) or ("checkout" if self.detached_at else None)

    @property
    def commits(self) -> list[str]:
        """The commits that Git needs in order to continue or abort."""
        held = [content for name, content in self.files.items() if _HOLDS_IDS.fullmatch(name)]
        words = [word for content in held for word in content.split() if OBJECT_ID.fullmatch(word)]
        return [*filter(None, [self.detached_at]), *(word.decode() for word in words if word.strip(b"0"))]

    def words_in(self, name: str) -> list[str]:
        return self.files.get(name, b"").decode(errors="replace").split()


def _operation_in(files: dict[str, bytes]) -> GitOperation | None:
    return next((operation for name, operation in _SIGNS.items() if name in files), None)


def read_files(git_dir: Path) -> dict[str, bytes]:
    """Reads a stopped operation's state files. Those that a finished one left behind do not count."""
    folder = UntrustedFolder(git_dir)
    present = set(folder.names_in("."))
    names = [name for name in _FILES if name in present]
    names += [f"{inner}/{name}" for inner in _FOLDERS if inner in present for name in folder.names_in(inner)]
    files = {name: content for name in names if (content := folder.read(name)) is not None}
    return files if _operation_in(files) else {}


def write_files(git_dir: Path, files: dict[str, bytes]) -> None:
    """Writes the state files. Those that name the operation go last, so it is never there in part."""
    folder = UntrustedFolder(git_dir)
    for name in (*_FILES, *_FOLDERS):
        folder.remove(name)
    for name in sorted(files, key=_SIGNS.__contains__):
        folder.write(name, files[name])


def harmless(files: dict[str, bytes], user_files: dict[str, bytes], branch_ref: str) -> dict[str, bytes]:
    """Drops from the state files whatever could make the user's Git run a program or move another ref.

    `user_files` are the files that the user's Git had, which stay as they were.
    """
    kept = {}
    for name, content in files.items():
        is_ids = _HOLDS_IDS.fullmatch(name) and all(map(OBJECT_ID.fullmatch, content.split()))
        if content == user_files.get(name) or is_ids or _HOLDS_TEXT.fullmatch(name):
            kept[name] = content
        elif name in _HOLDS_STEPS:
            user_steps = user_files.get(name, b"").split(b"\n")
            steps = content.split(b"\n")
            kept[name] = b"".join(
                step + b"\n" for step in steps if step and (_HARMLESS_STEP.match(step) or step in user_steps)
            )
        elif name.endswith("/head-name"):
            kept[name] = content if content.strip() == branch_ref.encode() else b"detached HEAD\n"
        elif name == "BISECT_START":
            kept[name] = branch_ref.removeprefix("refs/heads/").encode() + b"\n"
    return kept if _operation_in(kept) else {}
