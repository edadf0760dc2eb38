"""The words that we make up without a model: titles, summaries of calls, commit messages."""

import re
import textwrap

from protocol.session import Operation, Session, Turn

TITLE_CHARACTERS, SUBJECT_CHARACTERS, BODY_CHARACTERS = 64, 72, 4000
_NOT_FOR_A_MESSAGE = re.compile(r"(?im)^\s*(```.*|tinyharness-\w+:.*)$|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def one_line(text: str, limit: int) -> str:
    line = " ".join(text[: limit * 20].split())
    if len(line) <= limit:
        return line
    return (line[:limit].rpartition(" ")[0] or line[: limit - 1]) + "…"


def title(session: Session) -> str:
    first = next(iter(session.turns.values()), None)
    return one_line(first.prompt, TITLE_CHARACTERS) if first else "New session"


def summary(operation: Operation) -> str:
    if operation.call is None:
        return operation.kind
    arguments = operation.call.arguments
    return one_line(
        str(next((arguments[k] for k in ("command", "pattern", "path") if k in arguments), "")), 200
    )


def commit_message(session: Session, turn: Turn) -> str:
    """The model's draft, if it wrote a whole one; otherwise the prompt."""
    drafts = [reply.text for reply in turn.replies("commit_message") if not reply.cut_off]
    draft = _NOT_FOR_A_MESSAGE.sub("", drafts[-1] if drafts else "").strip()
    prompt = one_line(_NOT_FOR_A_MESSAGE.sub("", turn.prompt), SUBJECT_CHARACTERS)
    subject, _, body = (draft or prompt or "Update files").partition("\n")
    turns = [*session.carried_by(turn.id), turn]
    trailers = [f"TinyHarness-Session: {session.id}", *(f"TinyHarness-Turn: {each.id}" for each in turns)]
    parts = (
        one_line(subject, SUBJECT_CHARACTERS),
        textwrap.dedent(body[:BODY_CHARACTERS]).strip(),
        "\n".join(trailers),
    )
    return "\n\n".join(filter(None, parts)) + "\n"
