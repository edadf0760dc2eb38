"""The turns behind a file or a line, found through the trailers of our commits and the journals."""

import difflib
import functools
import os
import re
from collections.abc import Awaitable, Callable
from pathlib import Path

from protocol.errors import Code, Refusal
from protocol.frames import MIB
from protocol.session import Session
from protocol.text import decode
from protocol.views import Origin
from supervisor.git import commits
from supervisor.git.program import Git, GitFailed
from supervisor.git.source import find_source
from supervisor.git.worktree import Worktree
from supervisor.journal.projections import timestamp
from supervisor.processes.children import Children
from supervisor.recall.commit_turns import CommitTurns
from supervisor.sessions.registry import Sessions

COMMITS = 20
FILE_LIMIT = 8 * MIB
_COMMITS_SEARCHED = 2000

Blame = Callable[[str], Awaitable[str | None]]


async def why(sessions: Sessions, children: Children, given: str, line: int | None) -> list[Origin]:
    if "\0" in given or not (os.path.isabs(given) and os.path.isfile(given)):
        raise Refusal(Code.BAD_REQUEST, f"There is no file {given}.")
    path = Path(given).resolve()
    git, tip, name = await _locate(sessions, children, path)
    commit_turns = CommitTurns(sessions, git)
    if line is None:
        found = await _file_origins(commit_turns, git, tip, name)
    else:
        lines = _lines_of(path)
        if line > len(lines):
            raise Refusal(Code.BAD_REQUEST, f"{name} has only {len(lines)} lines.")
        blame = functools.partial(_blame, git, name=name, lines=lines, index=line - 1)
        found = await _line_origins(commit_turns, git, name, blame, tip)
    if not found:
        raise Refusal(Code.NOTHING_PENDING, f"No turn that is kept here has changed {name}.")
    return found


def _lines_of(path: Path) -> list[str]:
    """Splits a file of any encoding into lines as Git counts them."""
    try:
        if path.stat().st_size > FILE_LIMIT:
            raise Refusal(Code.TOO_LARGE, f"{path} is over {FILE_LIMIT // MIB} MiB. Ask without a line.")
        text = decode(path.read_bytes()).stored
    except OSError as error:
        raise Refusal(Code.BAD_REQUEST, f"Cannot read {path} ({error.strerror}).") from None
    return [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")]


async def _locate(sessions: Sessions, children: Children, path: Path) -> tuple[Git, str, str]:
    """Returns a path's repository, tip and name, never using a worktree's `.git`: the model can write it."""
    worktrees = sessions.home.data / "worktrees"
    if not path.is_relative_to(worktrees):
        source = await find_source(children, str(path.parent))
        return source.git, "HEAD", str(path.relative_to(source.root))
    folder, *inside = path.relative_to(worktrees).parts
    async with sessions.use(folder.rpartition("-")[2]) as session:
        worktree = Worktree(children, session.state.origin)
        return worktree.repository, worktree.ref, "/".join(inside)


def _origins(session: Session, turns: list[str], commit: str, name: str) -> list[Origin]:
    """Describes a commit's turns. Of several, those that changed this file are preferred."""
    known = [session.turns[turn_id] for turn_id in reversed(turns)]
    touching = [turn for turn in known if any(change.path == name for change in turn.changes.listed)]
    return [
        Origin(
            commit=commit,
            session=session.id,
            turn=turn.id,
            prompt=turn.prompt,
            answer=turn.answer,
            at=timestamp(turn.accepted_at),
            undone=turn.undone,
        )
        for turn in touching or known
    ]


async def _file_origins(
    commit_turns: CommitTurns, git: Git, tip: str, name: str, *, in_squash: bool = False
) -> list[Origin]:
    found: dict[str, Origin] = {}
    for commit in await commits.latest(git, tip, _COMMITS_SEARCHED, name):
        session, turns = await commit_turns.of(commit)
        if session and not turns and not in_squash:  # A squash, whose turns are on the session's own branch.
            origins = await _file_origins(
                commit_turns, git, f"{session.origin.base}..{session.tip}", name, in_squash=True
            )
        else:
            origins = _origins(session, turns, commit.id, name) if session else []
        found |= {origin.turn: origin for origin in origins if origin.turn not in found}
        if len(found) >= COMMITS:
            break
    return list(found.values())


async def _blame(git: Git, tip: str, name: str, lines: list[str], index: int) -> str | None:
    """Returns the last commit to change that line, or None if the file at `tip` does not have it."""
    try:
        blame = await git.text(
            "blame", "--line-porcelain", "--no-textconv", "--ignore-revs-file=", tip, "--", name
        )
    except GitFailed:
        return None
    blamed = re.findall(r"(?m)^([0-9a-f]{40,64}) \d+ \d+.*\n(?:[^\t].*\n)*\t\ufeff?(.*?)\r?$", blame)
    # The file may have been edited since, which moves its lines.
    blocks = difflib.SequenceMatcher(None, lines, [text for _, text in blamed]).get_matching_blocks()
    return next(
        (blamed[there + index - here][0] for here, there, size in blocks if here <= index < here + size), None
    )


async def _line_origins(
    commit_turns: CommitTurns, git: Git, name: str, blame: Blame, tip: str
) -> list[Origin]:
    if (commit := await blame(tip)) is None:
        raise Refusal(Code.NOTHING_PENDING, f"That line of {name} has not been committed.")
    seen = set()
    while True:
        seen.add(commit)
        session, turns = await commit_turns.of((await commits.latest(git, commit, 1))[0])
        earlier = _earlier_tip(session, turns, commit) if session else None
        older = await blame(earlier) if earlier else None
        if not older or older in seen:
            break
        commit = older
    if not (session and turns):
        subject = await git.text("log", "-1", "--no-show-signature", "--format=%h (%s)", commit, "--")
        raise Refusal(
            Code.NOTHING_PENDING, f"That line comes from {subject}, which no turn that is kept here made."
        )
    return _origins(session, turns, commit, name)


def _earlier_tip(session: Session, turns: list[str], commit: str) -> str | None:
    """Returns where to go on blaming: the session's branch for a squash, or before the turn for an undo."""
    if not turns:
        return session.tip
    turn = session.turns[turns[-1]]
    if not (turn.undone and turn.commit) or commit in (turn.commit.id, *(own.id for own in turn.own_commits)):
        return None
    return turn.commit.since or f"{turn.commit.id}^"
