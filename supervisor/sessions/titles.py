"""One-line titles for a session and for an operation."""

from collections.abc import Iterable

from protocol.records import FilesEvidence
from protocol.session import Operation, Session
from supervisor.base.wording import name_some, one_line

TITLE_CHARACTERS = 64
_SUMMARY_ARGUMENTS = (
    "command",
    "pattern",
    "path",
    "query",
    "url",
    "task",
    "target",
    "question",
    "mode",
    "skill",
    "id",
)


def title(session: Session) -> str:
    first = next((turn for turn in session.turns.values() if not turn.rewound), None)
    prompt = (first.label.partition(":")[0] or first.prompt) if first else "New session"
    return session.title or one_line(prompt, TITLE_CHARACTERS)


def of_the_work(session: Session) -> str:
    """Names the session's changes. A command such as `/fix --yolo` says nothing about them."""
    turns = [turn for turn in session.turns.values() if not (turn.rewound or turn.undone)]
    asked = (turn.prompt for turn in turns if turn.kind == "prompt" and not turn.label)
    committed = (turn.commit.message.partition("\n")[0] for turn in turns if turn.commit)
    names = (name for name in (session.title, *asked, *committed) if name and not name.startswith(("/", "!")))
    return one_line(next(names, "Changes"), TITLE_CHARACTERS)


def quoted(text: str) -> str:
    return f'"{one_line(text, TITLE_CHARACTERS)}"'


def name_some_sessions(sessions: Iterable[Session]) -> str:
    return name_some(list(dict.fromkeys(quoted(title(session)) for session in sessions)))


def summary(operation: Operation) -> str:
    if operation.hook:
        return one_line(f"{operation.hook.occasion.partition(' ')[0]}: {operation.hook.command}", 200)
    if operation.call is None:
        return operation.kind
    if isinstance(operation.evidence, FilesEvidence) or (
        operation.writes and "path" not in operation.call.arguments
    ):
        return name_some([write.path for write in operation.writes])
    arguments = operation.call.arguments
    subject = next((arguments[name] for name in _SUMMARY_ARGUMENTS if name in arguments), "")
    return one_line(str(subject), 200)
