"""Arranges the sessions into the sections of the inbox."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from protocol.views import SessionView


def needs_you(session: SessionView) -> bool:
    """A subagent's needs are its parent's. An archived session speaks up only to wait for an answer."""
    if session.subagent or (session.archived and session.attention != "waiting"):
        return False
    return session.unread or session.attention in ("waiting", "conflict", "failed")


class Filter(NamedTuple):
    label: str
    holds: Callable[[SessionView], bool]


FILTERS = {
    "": Filter("All", lambda session: not session.archived or needs_you(session)),
    "needs": Filter("Needs you", needs_you),
    "working": Filter("Working", lambda session: session.attention == "working"),
    "ready": Filter("Ready to merge", lambda session: session.attention == "ready" and not session.archived),
    "merged": Filter("Merged", lambda session: session.attention == "merged" and not session.archived),
    "archived": Filter("Archived", lambda session: session.archived),
}
_URGENCY = {"waiting": 0, "conflict": 1, "failed": 2}


class Row(NamedTuple):
    session: SessionView
    project: str
    is_under_its_parent: bool
    subagents: list[SessionView]


class Section(NamedTuple):
    name: str
    rows: list[Row]


def project_names(projects: Iterable[str]) -> dict[str, str]:
    """Names each project by as few of its path's last parts as tell it from the others."""
    parts = {project: PurePath(project).parts for project in projects}

    def name(own: tuple[str, ...]) -> str:
        length = 1
        while length < len(own) and sum(other[-length:] == own[-length:] for other in parts.values()) > 1:
            length += 1
        return str(PurePath(*own[-length:])) if own else "No project"

    return {project: name(own) for project, own in parts.items()}


def counts(sessions: list[SessionView]) -> dict[str, int]:
    own = [session for session in sessions if not session.subagent]
    return {name: sum(map(chosen.holds, own)) for name, chosen in FILTERS.items()}


def sections(sessions: list[SessionView], only: str, text: str, current: str | None) -> list[Section]:
    """Each session is in one section. The open one is listed whatever the filter."""
    names = project_names(session.project for session in sessions)
    subagents: dict[str | None, list[SessionView]] = {}
    for session in sessions:
        if session.subagent:
            subagents.setdefault(session.parent, []).append(session)

    def is_listed(session: SessionView) -> bool:
        about = f"{session.title} {session.project} {session.id}".casefold()
        has_the_words = all(word in about for word in text.casefold().split())
        is_wanted = FILTERS.get(only, FILTERS[""]).holds(session) and has_the_words
        return not session.subagent and (is_wanted or session.id == current)

    def helpers(parent: str) -> list[SessionView]:
        return [found for child in subagents.get(parent, []) for found in (child, *helpers(child.id))]

    def rows(members: list[SessionView]) -> Iterator[Row]:
        present = {member.id for member in members}
        forks: dict[str | None, list[SessionView]] = {}
        for member in reversed(members):
            forks.setdefault(member.parent if member.parent in present else None, []).append(member)
        waiting = forks.get(None, [])
        while waiting:
            member = waiting.pop()
            yield Row(member, names[member.project], member.parent in present, helpers(member.id))
            waiting += forks.get(member.id, [])

    urgent: list[SessionView] = []
    pinned: list[SessionView] = []
    by_project: dict[str, list[SessionView]] = {}
    for session in filter(is_listed, sessions):
        if needs_you(session):
            urgent.append(session)
        elif session.pinned:
            pinned.append(session)
        else:
            by_project.setdefault(names[session.project], []).append(session)
    urgent.sort(key=lambda session: _URGENCY.get(session.attention, len(_URGENCY)))
    found = [("Needs you", urgent), ("Pinned", pinned), *by_project.items()]
    return [Section(name, list(rows(members))) for name, members in found if members]
