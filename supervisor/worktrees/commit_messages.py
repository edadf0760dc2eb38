"""The messages of the commits that TinyHarness makes."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from protocol.session import Session, Turn
from supervisor.base.wording import count, name_some, one_line
from supervisor.sessions.titles import of_the_work

SUBJECT_CHARACTERS = 72
BODY_CHARACTERS = 4000
_QUOTED = re.compile(r'^(["`])([^"`]+)\1$')
_NOT_FOR_A_MESSAGE = re.compile(
    r"(?im)^\n{0,9}[^\S\n]*(```.*|tinyharness-\w+:.*)$|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
)


def tidied(draft: str) -> str:
    return _NOT_FOR_A_MESSAGE.sub("", draft).strip()


def commit_message(session: Session, turn: Turn) -> str:
    """The model's draft, if it wrote a whole one; otherwise the prompt."""
    drafts = [reply.text for reply in turn.replies("commit_message") if not reply.cut_off]
    draft = tidied(drafts[-1] if drafts else "")
    prompt = one_line(_NOT_FOR_A_MESSAGE.sub("", turn.task), SUBJECT_CHARACTERS)
    subject, _, body = (draft or prompt or "Update files").partition("\n")
    subject = _QUOTED.sub(r"\2", subject)
    turns = [*session.carried_by(turn.id), turn]
    parts = (
        one_line(subject, SUBJECT_CHARACTERS),
        textwrap.dedent(body[:BODY_CHARACTERS]).strip(),
        _trailers(session, turns),
    )
    lines = "\n\n".join(parts).split("\n")
    # This is how `git commit` tidies a message.
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip(" \t") for line in lines)).strip("\n") + "\n"


def _trailers(session: Session, turns: Iterable[Turn]) -> str:
    return "\n".join(
        [f"TinyHarness-Session: {session.id}", *(f"TinyHarness-Turn: {turn.id}" for turn in turns)]
    )


def _subject(turn: Turn) -> str:
    text = turn.commit.message.partition("\n")[0] if turn.commit else turn.prompt
    return one_line(_NOT_FOR_A_MESSAGE.sub("", text), SUBJECT_CHARACTERS)


def revert_message(session: Session, turn: Turn, *, redo: bool) -> str:
    return f'{"Reapply" if redo else "Revert"} "{_subject(turn)}"\n\n{_trailers(session, [turn])}\n'


def merge_message(session: Session, subject: str, body: str = "") -> str:
    return "\n\n".join(filter(None, (subject, body, _trailers(session, ())))) + "\n"


def subjects(session: Session, since: int) -> list[str]:
    """Returns the commit subjects of the turns that started after record number `since`."""
    found = []
    for turn in session.started_turns:
        if not turn.undone and (turn.started or 0) > since:
            found += [_safe_subject(commit.subject) for commit in turn.own_commits]
            found += [_subject(turn)] if turn.commit else []
    return list(dict.fromkeys(found))


def _safe_subject(message: str) -> str:
    return one_line(_NOT_FOR_A_MESSAGE.sub("", message.partition("\n")[0]), SUBJECT_CHARACTERS)


def squash_message(session: Session, since: int) -> str:
    listed = subjects(session, since) or [of_the_work(session)]
    return combined_message(session, listed, [0] * len(listed))


def combined_message(session: Session, originals: Sequence[str], sizes: Sequence[int]) -> str:
    """Builds one message for several commits. If their subjects do not fit a line, it names the largest."""
    listed = list(dict.fromkeys(filter(None, map(_safe_subject, originals))))
    if len(listed) < 2:
        body = _NOT_FOR_A_MESSAGE.sub("", originals[0].partition("\n")[2]).strip()
        return merge_message(session, listed[0] if listed else "Update files", body)
    subject = "; ".join(listed)
    if len(subject) > SUBJECT_CHARACTERS:
        largest = _safe_subject(originals[sizes.index(max(sizes))]) or listed[0]
        others = f", and {count(len(listed) - 1, 'more change')}"
        subject = one_line(largest, SUBJECT_CHARACTERS - len(others)) + others
    return merge_message(session, subject, "\n".join(f"- {line}" for line in listed))


def foreign_commits(branch: str, listed: Sequence[str]) -> list[str]:
    """Returns a note on the commits that a merge leaves out, if there are any."""
    if not listed:
        return []
    names = name_some([f'"{_safe_subject(subject)}"' for subject in listed])
    return [f"Left out, since they came from your checkout and {branch} lacks them: {names}."]
