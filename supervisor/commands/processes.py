"""`/processes`, `/ports` and `/env`: what a session's commands run, reach and are given."""

from msgspec.structs import replace

from protocol import requests as q
from protocol.errors import Code, Refusal
from protocol.processes import PortChoices
from protocol.records import PortsChosen
from protocol.views import CommandResult, ProcessView
from supervisor.base.wording import one_line
from supervisor.commands.invocation import Invocation, SlashCommand, table, text_result
from supervisor.config import project_approvals
from supervisor.processes import network
from supervisor.processes.log import end_of
from supervisor.processes.runner import RunnerLost
from supervisor.sandbox import variables
from supervisor.worktrees.workspace import Workspace

_LOG_CHARACTERS = 8000
_MOST_PORT_CHOICES = 32


async def processes(invocation: Invocation) -> CommandResult:
    found = await invocation.perform(q.ListProcesses(invocation.state.id))
    match invocation.argument.lower().split():
        case []:
            pass
        case ["stop"] | ["stop", "all"]:
            for name in list(invocation.session.processes.running):
                found = await invocation.request(q.StopProcess, name)
        case ["stop", name]:
            found = await invocation.request(q.StopProcess, name)
        case ["start", name]:
            await invocation.request(q.RestartProcess, name)
            return text_result()
        case [name] | ["log", name]:
            session = invocation.session
            name = session.processes.find(session.state, name)
            view = session.processes.view(session.state, name, with_whole_log=True)
            log = end_of(view.log, _LOG_CHARACTERS).rstrip() or "It has printed nothing."
            return text_result(
                f"{view.id} {view.standing}: {view.command}", _links(view), view.reason or "", log
            )
        case _:
            raise invocation.usage_error()
    if not found:
        return text_result("This session has no background process. Ask the agent to start one.")
    rows = [[view.id, view.standing, one_line(view.command, 80), _links(view)] for view in found]
    return table(
        "Background processes. /processes ID shows a log.", ["Id", "State", "Command", "Links"], rows
    )


def _links(view: ProcessView) -> str:
    return ", ".join(f"{port.port} at {port.url}" for port in view.ports)


async def ports(invocation: Invocation) -> CommandResult:
    chosen = invocation.state.ports
    match invocation.argument.lower().split():
        case []:
            pass
        case ["allow", port]:
            await _grant(invocation, _port(invocation, port))
        case ["open", port, number] | ["open", port, "at", number]:
            await _choose_a_number(invocation, _port(invocation, port), _port(invocation, number))
        case ["forget", port]:
            gone = _port(invocation, port)
            granted = tuple(other for other in chosen.granted if other != gone)
            numbers = tuple(pair for pair in chosen.numbers if pair[0] != gone)
            await _change(invocation, PortChoices(granted, numbers))
        case _:
            raise invocation.usage_error()
    found = await invocation.perform(q.ListProcesses(invocation.state.id))
    chosen = invocation.state.ports
    links = {port: f"will open at your port {number}" for port, number in chosen.numbers}
    links |= {port.port: f"opens at {port.url}" for view in found for port in view.ports}
    links |= dict.fromkeys(chosen.granted, "leads to the same port of your machine")
    if not links:
        return text_result("The session listens on no port, and reaches none of yours.")
    return table(
        "The session's ports:", ["Port", "Leads"], [[str(port), links[port]] for port in sorted(links)]
    )


def _port(invocation: Invocation, given: str) -> int:
    if not (given.isascii() and given.isdigit() and len(given) <= 5 and 0 < int(given) < 65536):
        raise invocation.usage_error("A port is a number from 1 to 65535.")
    return int(given)


async def _grant(invocation: Invocation, port: int) -> None:
    chosen = invocation.state.ports
    if port in chosen.granted:
        return
    if any(listener.port == port for listener in invocation.session.processes.network.listeners()):
        raise Refusal(Code.BAD_REQUEST, f"One of the session's own servers has port {port}. Stop it first.")
    await _change(invocation, replace(chosen, granted=(*chosen.granted, port)))


async def _choose_a_number(invocation: Invocation, port: int, number: int) -> None:
    chosen = invocation.state.ports
    if (port, number) not in chosen.numbers and not await network.is_free(number):
        raise Refusal(Code.BAD_REQUEST, f"Port {number} of your machine is not free. Choose another.")
    others = (pair for pair in chosen.numbers if pair[0] != port)
    await _change(invocation, replace(chosen, numbers=(*others, (port, number))))


async def _change(invocation: Invocation, chosen: PortChoices) -> None:
    if (await invocation.service.sandbox()).level != "full":
        raise Refusal(
            Code.BAD_REQUEST,
            "This machine's sandbox has no loopback of its own. A command with the network uses yours.",
        )
    if len(chosen.granted) + len(chosen.numbers) > _MOST_PORT_CHOICES:
        raise Refusal(
            Code.TOO_LARGE, f"A session can have {_MOST_PORT_CHOICES} such ports. Forget one first."
        )
    await invocation.change(PortsChosen(chosen))
    try:
        await Workspace(invocation.service, invocation.session).open_loopback()
    except RunnerLost as lost:
        raise Refusal(Code.INTERNAL_ERROR, str(lost)) from None


async def env(invocation: Invocation) -> CommandResult:
    home = invocation.service.home
    project = invocation.state.origin.project
    kept = project_approvals.kept(home, project)
    is_removal = invocation.verb == "forget" and bool(invocation.rest)
    names = (invocation.rest if is_removal else invocation.argument).replace(",", " ").split()
    names = [name.removeprefix("$") for name in names]
    if problem := next(filter(None, map(variables.why_not_passable, names)), None):
        raise invocation.usage_error(problem)
    if names:
        await invocation.change()
        remaining = [name for name in kept.variables if name not in names]
        kept = replace(kept, variables=tuple(dict.fromkeys(remaining + ([] if is_removal else names))))
        project_approvals.keep(home, project, kept)
    given = Workspace(invocation.service, invocation.session).variables()
    missing = "not set: run `tinyharness` in the project, from a shell that has it"
    rows = [[name, "passed by you" if name in given else missing] for name in kept.variables]
    rows += [[name, "a toolchain's"] for name in sorted(given.keys() - kept.variables)]
    heading = "Your variables that this project's commands get, from the next turn. All others are withheld."
    return table(heading, ["Name", "Why"], rows)


COMMANDS = (
    SlashCommand(
        "/processes",
        "List the background processes, show one's log, stop it or start it again",
        processes,
        "[ID|stop [ID]|start ID]",
        {"stop": "Stop one, or all", "start": "Run an ended one's command again"},
        remote=True,
    ),
    SlashCommand(
        "/ports",
        "List the session's ports, choose where one opens, or let it reach one of yours",
        ports,
        "[allow PORT|open PORT NUMBER|forget PORT]",
        {
            "allow": "Let commands reach this port of your machine, such as a database's",
            "open": "Open a port of the session at this number on your machine",
            "forget": "Take either choice back",
        },
    ),
    SlashCommand(
        "/env",
        "Pass your environment variables to this project's commands, by name",
        env,
        "[NAME…|forget NAME…]",
        {"forget": "Withhold them again"},
    ),
)
