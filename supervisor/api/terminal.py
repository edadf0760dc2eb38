"""The requests of the page's terminal."""

import logging
import os

import trio

from protocol import requests as q
from protocol import views as v
from protocol.errors import Code, Refusal
from protocol.page_views import TerminalOutput
from protocol.sandbox import Policy
from supervisor.api.request import RequestContext, handles
from supervisor.processes.background import Launch
from supervisor.processes.runner import RunnerLost
from supervisor.processes.terminal import Terminal
from supervisor.service import NO_CALLER, Service
from supervisor.sessions import operations
from supervisor.sessions.live import LiveSession
from supervisor.worktrees.workspace import Workspace

_PAUSE_SECONDS = 0.01
_OF_THE_CHECKOUT = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "VIRTUAL_ENV")
log = logging.getLogger(__name__)


def _require_the_page(context: RequestContext) -> None:
    if context.client != "browser":
        raise Refusal(Code.BAD_REQUEST, "Only the page has a terminal.")


@handles(q.OpenTerminal)
async def open_terminal(context: RequestContext, request: q.OpenTerminal) -> TerminalOutput:
    _require_the_page(context)
    async with context.service.sessions.use(request.session) as session:
        terminal = session.terminal or await _start(context.service, session, request.size)
        terminal.resize(request.size)
        shown = 0
        while True:
            news = terminal.changed.next
            ports = [v.PortView(port=port, url=url) for port, url in terminal.links.items()]
            output = TerminalOutput(
                data=terminal.since(shown), ports=ports, has_ended=terminal.ended.is_set()
            )
            shown = terminal.printed
            if output.has_ended:
                return output
            await context.reply(output)
            await trio.sleep(_PAUSE_SECONDS)
            await news.wait()


async def _start(service: Service, session: LiveSession, size: tuple[int, int]) -> Terminal:
    state = session.state
    operations.require_worktree(state)
    if state.cleaned or state.origin.task or not os.path.isdir(state.working_folder):
        raise Refusal(Code.READ_ONLY, "The session has no worktree of its own now, so it has no terminal.")
    workspace = Workspace(service, session)
    try:
        loopback = await workspace.open_loopback()
    except RunnerLost as lost:
        raise Refusal(Code.INTERNAL_ERROR, str(lost)) from None
    if session.terminal:  # Another tab was quicker.
        return session.terminal
    own = (
        session.environment
        or service.environment_in(state.origin.project)
        or service.environment_of(NO_CALLER)
    )
    environment = {name: value for name, value in own.items() if name not in _OF_THE_CHECKOUT}
    environment |= {"TERM": "xterm-256color", "COLORTERM": "truecolor", "PWD": state.working_folder}
    # PATH gets no folder of the worktree: the model writes there, and this shell is not confined.
    policy = Policy("none", network=True, session=state.id, loopback=loopback)
    launch = Launch(environment.get("SHELL") or "bash", state.working_folder, policy, environment)
    network = session.processes.network
    session.terminal = Terminal(service.children, network, lambda: dict(session.state.ports.numbers), size)
    service.nursery.start_soon(_keep, service, session, session.terminal, launch)
    return session.terminal


async def _keep(service: Service, session: LiveSession, terminal: Terminal, launch: Launch) -> None:
    """Keeps the session in memory for as long as the shell runs."""
    try:
        async with service.sessions.use(session.files.id):
            await terminal.run(launch)
    except Exception:
        log.exception("A terminal hit a defect.")
    finally:
        session.terminal = None


@handles(q.TypeInTerminal)
async def type_in_terminal(context: RequestContext, request: q.TypeInTerminal) -> None:
    _require_the_page(context)
    async with context.service.sessions.use(request.session) as session:
        if terminal := session.terminal:
            if request.size:
                terminal.resize(request.size)
            await terminal.type(request.text)
