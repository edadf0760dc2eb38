"""What the user should know when an editor opens a session."""

from collections.abc import Sequence

from protocol import __version__
from protocol.views import SessionView, SettingsView, Status
from ui import words


def worktree_notice(session: SessionView) -> str:
    if not session.has_worktree:
        return ""
    place = f"This session works on the branch `{session.branch}`, in the worktree `{session.worktree}`."
    if session.live:
        return f"{place} It is live: what each turn changes is written into your own checkout."
    return (
        f"{place} Your own checkout stays as it is until you send /apply or /merge. "
        "/diff all shows what that would bring, and /live on applies every turn."
    )


def unused(folders: Sequence[str]) -> list[str]:
    return [f"A session has one repository, so it leaves out {', '.join(folders)}."] if folders else []


def warnings(status: Status, settings: SettingsView | None) -> list[str]:
    found = list(settings.warnings) if settings else []
    if settings and not settings.configured:
        found.append("No model has been chosen. Run `tinyharness setup` in a terminal.")
    if status.sandbox and status.sandbox.level != "full":
        found.append(status.sandbox.summary)
    if status.version != __version__:
        found.append(f"{words.other_version(status.version)} {words.RESTART}")
    return found
