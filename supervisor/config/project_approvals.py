"""What the user has allowed for all of a project's sessions."""

from typing import Literal

import msgspec
from msgspec.structs import replace

from protocol.approval_levels import ApprovalPolicy
from protocol.home import Home
from protocol.records import Grant
from supervisor.config.files import read_json, write_json


class ProjectApprovals(msgspec.Struct, frozen=True, omit_defaults=True):
    level: ApprovalPolicy | None = None
    grants: tuple[Grant, ...] = ()
    variables: tuple[str, ...] = ()
    """The names of the environment variables that commands get, besides those of toolchains."""
    hosted: tuple[str, ...] = ()
    """The addresses of the hosted servers that may draft notes and score work."""
    formatters: Literal["offered", "on", "off"] | None = None
    """Whether the formatters that the project is set up for run after each edit."""


class _Stored(msgspec.Struct):
    projects: dict[str, ProjectApprovals] = {}


def _read(home: Home) -> dict[str, ProjectApprovals]:
    return read_json(home.state / "approvals.json").convert(_Stored).projects


def kept(home: Home, project: str) -> ProjectApprovals:
    return _read(home).get(project, ProjectApprovals())


def keep(home: Home, project: str, approvals: ProjectApprovals) -> None:
    stored = _Stored(projects=_read(home) | {project: approvals})
    write_json(home.state / "approvals.json", msgspec.to_builtins(stored))


def add(home: Home, project: str, grant: Grant) -> None:
    """Stores a grant that covers the project. One for a single session is left to that session's journal."""
    present = kept(home, project)
    if grant.scope == "unasked":
        keep(home, project, replace(present, level="never"))
    elif grant.scope == "project" and grant not in present.grants:
        keep(home, project, replace(present, grants=(*present.grants, grant)))
