"""What the model is told of where it works.

The first facts go into the system prompt, and stay as they are there. A later change is a message.
"""

import contextlib
import platform
from collections.abc import Iterator
from datetime import date
from pathlib import Path

from protocol import records as r
from protocol.errors import Refusal
from protocol.sandbox import Level
from protocol.session import Session
from protocol.settings import Settings
from protocol.states import OperationState
from supervisor.agent.turn.context import TurnContext
from supervisor.base.wording import name_some, one_line
from supervisor.config import project_approvals
from supervisor.git.source import is_ignored
from supervisor.worktrees.checkout import sides
from supervisor.worktrees.installers import install_command
from supervisor.worktrees.workspace import Workspace

_AT_THE_START = "Uncommitted when this conversation began"
_STATUS_BYTES = 64 * 1024
_DEPENDENCY_FOLDERS = ("node_modules", ".venv", "venv", "vendor", "target")
_CONFINED = "Commands can write here and in $TMPDIR, which lasts, and see little of the home folder."
_WITHOUT_SOCKETS = f"{_CONFINED} Without `network` they have no sockets, not even for a local server."
_SANDBOXES: dict[Level, str] = {
    "full": f"{_CONFINED} They share a private localhost. The user gets a link to a background server.",
    "reduced": _WITHOUT_SOCKETS,
    "seatbelt": _WITHOUT_SOCKETS,
    "none": "There is none, so the user approves each command.",
}


async def current(workspace: Workspace, settings: Settings) -> dict[str, str]:
    state = workspace.session.state
    facts = {
        "Folder": state.working_folder,
        "Platform": f"{platform.system().replace('Darwin', 'macOS')} {platform.machine()}",
        "Date": date.today().isoformat(),
    }
    if state.has_worktree:
        facts["Branch"] = _branch(state)
        facts[_AT_THE_START] = state.opening_facts.get(_AT_THE_START) or await _uncommitted(workspace)
    if "shell" in settings.tools:
        facts |= _about_commands(workspace, (await workspace.service.sandbox()).level)
    return {name: workspace.session.redactor.text(text) for name, text in facts.items() if text}


async def tell(context: TurnContext) -> None:
    state = context.session.state
    earlier = state.facts if state.opening_facts else {}
    facts = await current(context.workspace, context.turn.settings)
    if facts == earlier:
        return
    records: list[r.Record] = [r.EnvironmentDescribed(facts)]
    if earlier:
        changed = [name for name in earlier | facts if earlier.get(name) != facts.get(name)]
        lines = [f"{name}: {facts.get(name, 'none')}" for name in changed]
        heading = f"Changed since the last turn: {', '.join(changed).lower()}."
        records.append(r.Interjected(context.id, "rules", "\n".join([heading, *lines])))
    await context.advance(*records)


def _branch(state: Session) -> str:
    target = state.origin.source_branch
    return f"{state.origin.branch}, to be merged into {target}" if target else state.origin.branch


async def _uncommitted(workspace: Workspace) -> str:
    try:
        if workspace.session.state.worktree_is_deferred:
            status = await sides.status_of(workspace, await sides.known_source(workspace))
            return _named(sorted(status.changed - status.unwatched))
        git = await workspace.worktree.git.without_filters()
    except Refusal:
        return "unknown"
    listing = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all", "-unormal")
    done = await git.attempt(*listing, limit=_STATUS_BYTES)
    return "unknown" if done.code else _named([row[3:] for row in done.output.split(b"\0")[:-1]])


def _named(paths: list[bytes]) -> str:
    return name_some([one_line(path.decode(errors="replace"), 100) for path in paths]) or "nothing"


def _about_commands(workspace: Workspace, level: Level) -> dict[str, str]:
    session = workspace.session
    state = session.state
    wanted = project_approvals.kept(workspace.service.home, state.origin.project).variables
    passed = [name for name in wanted if name in workspace.variables()]
    processes = [
        f"{view.id} `{one_line(view.command, 60)}`: {view.standing}"
        for view in session.processes.views(state)
    ]
    return {
        "Dependencies": _dependencies(state),
        "Sandbox": _SANDBOXES[level],
        "Variables": f"Commands get those of toolchains{''.join(f', {name}' for name in passed)}. "
        "The user's others are withheld until they pass one with /env NAME.",
        "The user's local ports that commands reach": ", ".join(map(str, state.ports.granted)),
        "Background processes": "; ".join(processes),
    }


def _dependencies(state: Session) -> str:
    installs = (operation for operation in reversed(state.operations.values()) if operation.kind == "install")
    install = next(installs, None)
    if install and install.call:
        has_worked = install.state is OperationState.SUCCEEDED
        command = one_line(install.call.arguments["command"], 120)
        return f"`{command}` {'installed them' if has_worked else 'did not succeed'}."
    names = {path.name for path in _top_files(state)}
    if present := sorted(names.intersection(_DEPENDENCY_FOLDERS)):
        return f"There is {', '.join(present)}."
    return "None were installed in this copy." if install_command(names, lambda _: True) else ""


def _top_files(state: Session) -> Iterator[Path]:
    """Lists the root and the working folder. A deferred worktree will have what Git does not ignore."""
    root = Path(state.origin.project if state.worktree_is_deferred else state.folder)
    for folder in {root, root / state.origin.subfolder}:
        with contextlib.suppress(OSError):
            for path in folder.iterdir():
                is_a_dependency = path.name in _DEPENDENCY_FOLDERS
                if not (is_a_dependency and state.worktree_is_deferred and is_ignored(root, path)):
                    yield path
