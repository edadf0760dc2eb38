"""Wording that every client shares."""

import re
import shlex
import unicodedata
from collections.abc import Mapping

import msgspec

from protocol import __version__, conflicts
from protocol.conversation import Usage
from protocol.levels import LEVELS as LEVELS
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

LASTING = {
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
IN_WORDS = "Your next message is the answer."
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
    """For what a person approves: every character that could hide or reorder others is spelled out."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(c if c in "\n\t " or (c.isprintable() and not _is_blank(c)) else _escape(c) for c in text)


def name(text: str) -> str:
    """For text with a file's or a branch's name in it, which must not pass for several lines."""
    return reveal(text).replace("\n", "\\n").replace("\t", "\\t")


def _is_blank(character: str) -> bool:
    name = "" if character.isascii() else unicodedata.name(character, "")
    return any(word in name for word in ("FILLER", "VARIATION SELECTOR", "BLANK", "GRAPHEME JOINER"))


def _escape(character: str) -> str:
    return character.encode("unicode_escape").decode()


_CONTROLS = {
    code: _escape(chr(code)) for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\n\t"
}


def inert(text: str) -> str:
    """For a terminal: no control character is left that could move the cursor or start a sequence."""
    return text.replace("\r\n", "\n").translate(_CONTROLS)


def state(name: str) -> str:
    return "not committed" if name == "completed_uncommitted" else name.replace("_", " ")


def standing(session: SessionView) -> str:
    """For a list of sessions."""
    is_waiting = session.waits_for_person and session.state is not SessionState.CONFLICT
    return "waits for you" if is_waiting else state(session.state)


def conflict_files(conflict: Conflict, most: int) -> list[str]:
    return [name(line) for line in conflicts.file_lines(conflict, most)]


def conflict_hints(session: SessionView, conflict: Conflict) -> list[str]:
    hints = [f"The files are in {session.worktree}."] if conflict.files else []
    if conflict.total > 1:
        sides = f"Ours is {conflict.ours}, and theirs is {conflict.theirs}."
        hints.append(f"For one file: /resolve ours|theirs|done PATH. {sides}")
    return [name(hint) for hint in hints]


def conflict_account(session: SessionView, conflict: Conflict, most: int) -> str:
    files = (f"  {line}" for line in conflict_files(conflict, most))
    return "\n".join([name(conflicts.headline(conflict)), *files, *conflict_hints(session, conflict)])


def uncertain(turn: TurnView) -> list[tuple[str, str]]:
    """Each operation that may or may not have happened, and what is known of it."""
    return [
        (reveal(f"Uncertain: {each.tool or each.kind} {each.summary}"), evidence(each))
        for each in turn.operations
        if each.state is OperationState.UNCERTAIN
    ]


def carried(session: SessionView) -> str:
    turns = ", ".join(session.carries)
    return turns and f"This turn's commit will include the uncommitted changes of turn {turns}."


def overridden(settings: SettingsView) -> str:
    names = " and ".join(settings.overriding)
    return names and f"The environment overrides what is saved. To use what you chose, unset {names}."


def other_version(running: str | None) -> str:
    return f"This is TinyHarness {__version__}, but the service that is running is {running}."


def evidence(operation: OperationView) -> str:
    match known := operation.evidence:
        case FileEvidence():
            before = (known.before or "no file")[:12]
            return (
                f"{operation.finding} SHA-256 before: {before}; intended: {(known.after or 'no file')[:12]}."
            )
        case CommitEvidence():
            return f"{operation.finding} Intended: tree {known.tree[:12]} on parent {known.parent[:12]}."
    return operation.finding or ""


def question(pending: Pending) -> str:
    if pending.later:
        return f"Make these {len(pending.later) + 1} edits?"
    return pending.question


def network_mark(pending: Pending) -> str:
    return " WITH THE NETWORK" if pending.network else ""


def verb(pending: Pending) -> str:
    return "Edit" if pending.later else verb_of(pending.tool) + network_mark(pending)


def preview(pending: Pending) -> str:
    return (
        "".join(edit.preview.removesuffix("\n") + "\n" for edit in (pending, *pending.later))
        if pending.later
        else pending.preview
    )


def subject(pending: Pending) -> str:
    """The whole of what an approval is about, unshortened."""
    if pending.later:
        edits = (msgspec.structs.replace(pending, later=[]), *pending.later)
        return ", ".join(dict.fromkeys(map(subject, edits)))
    return reveal(pending.subject)


def remark(said: Remark) -> str:
    """In one line, for what is long and only of use to the model."""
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
    marks = (
        ["undone"] if hit.undone else ([state(hit.state)] if hit.state not in ("completed", "note") else [])
    )
    return [
        each
        for each in (hit.project.rpartition("/")[2], hit.at[:10], *marks, hit.title if hit.turn else "")
        if each
    ]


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


def is_command(text: str) -> bool:
    """A path such as /etc/hosts is a prompt."""
    return bool(re.match(r"/[\w:-]*(\s|$)|!", text))


def repeats_a_commit(turn: TurnView) -> bool:
    """A conflict is settled by several commands, and their one commit is shown with the last of them."""
    return turn.kind == "command" and bool(turn.commit and turn.committed_with)


def committed(turn: TurnView) -> str:
    """What stands before the id of the turn's commit."""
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
    lacked_network = any(each.lacked_network for each in turn.operations)
    return "/rerun runs the failed command with the network." if lacked_network else ""


def changed_files(turn: TurnView, most: int) -> list[str]:
    rows = [
        f"  {each.kind:8} {each.path}{' (origin unknown)' if each.unexplained else ''}"
        for each in turn.changes[:most]
    ]
    return rows + ([f"  and {turn.change_count - most} more"] if turn.change_count > most else [])


def file_label(header: str) -> str:
    """What a line of Git's header says that the hunks do not: a link reads like a file of one line."""
    if not (said := re.fullmatch(r"(?:(new|deleted) file mode|index \S+) (\d+)", header)):
        return ""
    kind = {"100755": "executable file", "120000": "symbolic link", "160000": "submodule"}.get(said[2], "")
    return f"{said[1]} {kind or 'file'}" if said[1] else kind


def without_a_key(line: str) -> str:
    """A key belongs in the hidden field that /auth opens, but someone will type it on the line."""
    return re.sub(r"(?is)^(/auth\s+set\s+\S+\s+).+", r"\1…", line)


def output(action: Action) -> str:
    """What a call has to show for itself."""
    display = action.display
    return (action.error or (display.text if isinstance(display, Printed) else "")).rstrip()


def failure(action: Action) -> str:
    """How a program ended, if it did not end well."""
    display = action.display
    if not isinstance(display, Printed):
        return ""
    return "timed out" if display.timed_out else f"exit code {display.exit_code}" if display.exit_code else ""


def workflow(running: WorkflowView) -> str:
    spent = dollars(running.known_usd) if running.known_usd else ""
    return " · ".join(filter(None, (running.line.split()[0], running.progress, spent)))
