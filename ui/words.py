"""Wording that every client shares."""

import re
import shlex
import unicodedata
from collections.abc import Mapping
from datetime import datetime

import msgspec

from protocol import __version__, conflicts
from protocol.approval_levels import LEVELS as LEVELS
from protocol.conversation import Usage
from protocol.errors import Refusal
from protocol.records import CommitEvidence, Conflict, FileEvidence
from protocol.settings import Tier
from protocol.states import OperationState, SessionState
from protocol.tools import verb_of
from protocol.tools.display import Printed
from protocol.views import (
    Action,
    Citation,
    HookReview,
    OperationView,
    Pending,
    Preparation,
    Remark,
    SessionView,
    SettingsView,
    TurnView,
    WorkflowView,
)

SCOPE_LABELS = {
    "call": "for this session, allow {}",
    "similar": "for this session, allow {}",
    "project": "for this project, allow {}",
    "unasked": "stop asking in this project, and allow {}",
}
CHOICES = {
    "continue": "tell the model what is unknown, and go on",
    "retry": "run what is uncertain again",
    "stop": "end the turn and keep the files",
}
_RECAP_CHARACTERS = 160
TYPE_THE_ANSWER = "Your next message is the answer."
FIX_THE_COMMIT = "Fix what made the commit fail."
CONFLICT_OVER = "The session no longer has a conflict."
ABORTING = "What was resolved so far is dropped. Undo brings it back"
RESTART = "Restart it with `tinyharness stop` once it is idle."
PREPARATION = (
    "A new worktree has none of your ignored files. The install runs in the sandbox, with the network. "
    "Your answer holds for this project's later sessions too."
)


def copy_env(preparation: Preparation) -> str:
    return f"Copy {', '.join(preparation.env_files)}, which the model can then read"


def reveal(text: str) -> str:
    """Escapes every character that could hide or reorder others, so that an approval shows all it covers."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(character if _is_visible(character) else _escape(character) for character in text)


def reveal_line(text: str) -> str:
    """Like `reveal`, but also escapes newlines and tabs, so that a name cannot pass for several lines."""
    return reveal(text).replace("\n", "\\n").replace("\t", "\\t")


def _is_visible(character: str) -> bool:
    return character in "\n\t " or (character.isprintable() and not _is_blank(character))


def _is_blank(character: str) -> bool:
    name = "" if character.isascii() else unicodedata.name(character, "")
    return any(word in name for word in ("FILLER", "VARIATION SELECTOR", "BLANK", "GRAPHEME JOINER"))


def _escape(character: str) -> str:
    return character.encode("unicode_escape").decode()


_CONTROLS = {
    code: _escape(chr(code)) for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\n\t"
}


def escape_controls(text: str) -> str:
    """Escapes control characters, which could move a terminal's cursor or start an escape sequence."""
    return text.replace("\r\n", "\n").translate(_CONTROLS)


_ATTENTION = {"waiting": "waits for you", "ready": "ready to merge", "failed": "ended early"}
HANDED_BACK = "Its prompt, to edit and send again:"


def state(name: str) -> str:
    return "not committed" if name == "completed_uncommitted" else name.replace("_", " ")


def session_status(session: SessionView) -> str:
    """What the session needs, as a list of sessions shows it."""
    said = attention(session)
    said += f" (+{session.lines[0]} -{session.lines[1]})" if session.lines else ""
    return f"{said}, unread" if session.unread else said


def attention(session: SessionView) -> str:
    is_closed = session.state in (SessionState.READ_ONLY, SessionState.ABANDONED)
    return state(session.state) if is_closed else _ATTENTION.get(session.attention, session.attention)


def conflict_files(conflict: Conflict, most: int) -> list[str]:
    return [reveal_line(line) for line in conflicts.file_lines(conflict, most)]


def conflict_hints(session: SessionView, conflict: Conflict) -> list[str]:
    hints = [f"The files are in {session.worktree}."] if conflict.files else []
    if conflict.total > 1:
        sides = f"Ours is {conflict.ours}, and theirs is {conflict.theirs}."
        hints.append(f"For one file: /resolve ours|theirs|done PATH. {sides}")
    return [reveal_line(hint) for hint in hints]


def conflict_summary(session: SessionView, conflict: Conflict, most: int) -> str:
    files = (f"  {line}" for line in conflict_files(conflict, most))
    return "\n".join([reveal_line(conflicts.headline(conflict)), *files, *conflict_hints(session, conflict)])


def uncertain(turn: TurnView) -> list[tuple[str, str]]:
    """Each operation that may or may not have happened, and what is known of it."""
    return [
        (reveal(f"Uncertain: {operation.tool or operation.kind} {operation.summary}"), evidence(operation))
        for operation in turn.operations
        if operation.state is OperationState.UNCERTAIN
    ]


def carried_changes_note(session: SessionView) -> str:
    turns = ", ".join(session.carries)
    return turns and f"This turn's commit will include the uncommitted changes of turn {turns}."


def overridden_note(settings: SettingsView) -> str:
    names = " and ".join(settings.overriding)
    return names and f"The environment overrides what is saved. To use what you chose, unset {names}."


def other_version(running: str | None) -> str:
    return f"This is TinyHarness {__version__}, but the service that is running is {running}."


def evidence(operation: OperationView) -> str:
    match known := operation.evidence:
        case FileEvidence():
            before = (known.before or "no file")[:12]
            after = (known.after or "no file")[:12]
            return f"{operation.finding} SHA-256 before: {before}; intended: {after}."
        case CommitEvidence():
            return f"{operation.finding} Intended: tree {known.tree[:12]} on parent {known.parent[:12]}."
    return operation.finding or ""


def question(pending: Pending) -> str:
    if pending.later:
        return f"Make these {len(pending.later) + 1} edits?"
    return pending.question


def network_suffix(pending: Pending) -> str:
    return " WITH THE NETWORK" if pending.network else ""


def verb(pending: Pending) -> str:
    return "Edit" if pending.later else verb_of(pending.tool) + network_suffix(pending)


def preview(pending: Pending) -> str:
    if not pending.later:
        return pending.preview
    return "".join(edit.preview.removesuffix("\n") + "\n" for edit in (pending, *pending.later))


def subject(pending: Pending) -> str:
    """The whole of what an approval is about, unshortened."""
    if pending.later:
        edits = (msgspec.structs.replace(pending, later=[]), *pending.later)
        return ", ".join(dict.fromkeys(map(subject, edits)))
    return reveal(pending.subject)


def remark(said: Remark) -> str:
    """The note as the user sees it. Long notes that only the model needs shrink to one line."""
    first = said.text.partition("\n")[0].rstrip(":")
    return {
        "user": f"> {said.text}",
        "rules": first,
        "hook": "A hook gave the model some context.",
        "map": "The model was given a map of the repository.",
    }.get(said.voice, said.text)


def hook_warning(review: HookReview) -> str:
    changed = count(len(review.files), "hook file") if review.files else "no hook file"
    return (
        f"This session changed {changed}. Hooks can also run any other code in the worktree, "
        "and unconfined it can do whatever you can."
    )


def citation(hit: Citation) -> list[str]:
    parts = [hit.project.rpartition("/")[2], datetime.fromisoformat(hit.at).astimezone().date().isoformat()]
    if hit.undone:
        parts.append("undone")
    elif hit.state not in ("completed", "note"):
        parts.append(state(hit.state))
    if hit.turn:
        parts.append(hit.title)
    return [part for part in parts if part]


def tiers(proposed: Mapping[Tier, str]) -> str:
    return "Route each prompt by how hard it looks: " + ", ".join(map(" to ".join, proposed.items()))


def commit_by_hand(worktree: str) -> str:
    return f"cd {shlex.quote(worktree)} && git status"


def shortened(text: str, most: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[: most - 1]}…"


def recap(about: str) -> str:
    """The start of what is being decided, on one line. Blank lines cannot push any of it out of sight."""
    line = " ".join(reveal(about).split())
    rest = len(line) - _RECAP_CHARACTERS
    return f"{line[:_RECAP_CHARACTERS]}… ({count(rest, 'more character')} above)" if rest > 0 else line


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' if number != 1 else ''}"


def tokens(number: int) -> str:
    return str(number) if number < 1000 else f"{number / 1000:.1f}k"


def dollars(amount: float) -> str:
    return f"${amount:.{2 if amount >= 0.01 else 4}f}"


def usage(used: Usage, known_usd: float = 0) -> str:
    parts = [f"{tokens(used.input_tokens)} in", f"{tokens(used.output_tokens)} out"]
    if used.cached_tokens:
        parts[0] += f" ({tokens(used.cached_tokens)} cached)"
    if used.estimated:
        parts[-1] += " (estimated)"
    if used.cost_usd is None:
        parts.append(f"at least {dollars(known_usd)}" if known_usd else "cost unknown")
    elif used.cost_usd:
        parts.append(dollars(used.cost_usd))
    return " · ".join(parts)


def session_cost(session: SessionView) -> str:
    return f"{'≥' if session.usage.cost_usd is None else ''}{dollars(session.known_usd)}"


def footer(turn: TurnView, session: SessionView) -> str:
    if turn.imported:
        return turn.route.model
    parts = [usage(turn.usage, turn.known_usd)] if turn.attempts else []
    if turn.attempts and session.known_usd:
        parts.append(f"{session_cost(session)} session")
    if turn.agent != "build":
        parts.append(f"{turn.agent} agent")
    if turn.effort != "default":
        parts.append(f"{turn.effort} effort")
    if took := turn.timing:
        if took.steps:
            parts.append(count(took.steps, "step"))
        times = {
            "TTFT": took.first_token,
            "model": took.model,
            "tools": took.tools,
            "approval": took.approval,
        }
        parts += [f"{name} {seconds:.1f}s" for name, seconds in times.items() if seconds and seconds >= 0.05]
        parts.append(f"total {took.total:.1f}s")
    return " · ".join([*parts, *([turn.route.model] if turn.attempts else [])])


def is_slash_or_shell_command(text: str) -> bool:
    """Whether the text is `/name …` or `!…`. A path such as /etc/hosts is neither, so it is a prompt."""
    return bool(re.match(r"/[\w:-]*(\s|$)|!", text))


def repeats_a_commit(turn: TurnView) -> bool:
    """Whether a later turn shows this turn's commit: the turns that settle one conflict share a commit."""
    return turn.kind == "command" and bool(turn.commit and turn.committed_with)


def committed(turn: TurnView) -> str:
    """The words that come before the id of the turn's commit."""
    if turn.commit_count > 1:
        return f"Made {turn.commit_count} commits, ending with"
    return "Committed" if turn.commit_count else "Moved the branch to"


def headline(turn: TurnView) -> str:
    said = "Imported" if turn.imported else state(turn.state).capitalize()
    if turn.commit:
        said = f"{committed(turn)} {turn.commit[:10]} {(turn.commit_message or '').partition(chr(10))[0]}"
    said = f"Undone. {said}" if turn.undone else said
    said = f"{state(turn.apart).capitalize()}. {said}" if turn.apart else said
    return f"{said}: {turn.reason}" if turn.reason else said


def continue_hint(turn: TurnView) -> str:
    return "/continue goes on from here." if turn.choices == ["continue"] else ""


def rerun_hint(turn: TurnView) -> str:
    lacked_network = any(operation.lacked_network for operation in turn.operations)
    return "/rerun runs the failed command with the network." if lacked_network else ""


def changed_files(turn: TurnView, most: int) -> list[str]:
    rows = [
        f"  {change.kind:8} {change.path}{' (origin unknown)' if change.unexplained else ''}"
        for change in turn.changes[:most]
    ]
    return rows + ([f"  and {turn.change_count - most} more"] if turn.change_count > most else [])


def file_label(header: str) -> str:
    """Names the kind of file from a Git diff header. In its hunks, a link looks like a one-line file."""
    found = re.fullmatch(r"(?:(new|deleted) file mode|index \S+) (\d+)", header)
    if not found:
        return ""
    change, mode = found.groups()
    kind = {"100755": "executable file", "120000": "symbolic link", "160000": "submodule"}.get(mode, "")
    return f"{change} {kind or 'file'}" if change else kind


def without_a_key(line: str) -> str:
    """Hides a key that was typed after `/auth set NAME` instead of in the hidden field."""
    return re.sub(r"(?is)^(/auth\s+set\s+\S+\s+).+", r"\1…", line)


def output(action: Action) -> str:
    """A tool call's error, or else what it printed."""
    display = action.display
    return (action.error or (display.text if isinstance(display, Printed) else "")).rstrip()


def failure(action: Action) -> str:
    """How a command failed, or an empty string if it did not."""
    display = action.display
    if not isinstance(display, Printed):
        return ""
    if display.timed_out:
        return "timed out"
    return f"exit code {display.exit_code}" if display.exit_code else ""


def workflow(running: WorkflowView) -> str:
    spent = dollars(running.known_usd) if running.known_usd else ""
    return " · ".join(filter(None, (running.line.split()[0], running.progress, spent)))


def with_advice(refusal: Refusal, advice: Mapping[str, str]) -> str:
    """`advice` says, for some codes, how to go on in this client."""
    return f"{refusal.message} {advice.get(refusal.code, '')}".rstrip()
