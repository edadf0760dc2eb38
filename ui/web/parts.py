"""What a page fetches once it is open. Each answer is a stream of HTML pieces, one to a line, as JSON."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncGenerator, Callable

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from protocol import requests as q
from protocol.errors import Code, Refusal
from protocol.views import Action
from ui.link import Supervisor
from ui.web import diffs, paired_lines, timelines
from ui.web.api import body_of
from ui.web.rendering import macro, render
from ui.web.supervisor import SUPERVISOR

Pieces = AsyncGenerator[str, None]


def part(produce: Callable[[Supervisor, web.Request], Pieces]) -> Handler:
    """Makes a route that streams a generator's HTML, so a long answer blocks neither page nor gateway."""

    @functools.wraps(produce)
    async def handle(request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "application/jsonl"})
        with contextlib.suppress(ConnectionError):
            async with contextlib.aclosing(produce(request.app[SUPERVISOR], request)) as pieces:
                async for html in pieces:
                    await response.prepare(request)
                    if request.method != "HEAD":
                        await response.write(msgspec.json.encode(html) + b"\n")
                    await asyncio.sleep(0)
        return response

    return handle


@part
async def session_list(supervisor: Supervisor, request: web.Request) -> Pieces:
    yield render(
        "session_list.html",
        sessions=await supervisor.ask(q.ListSessions()),
        current=request.query.get("beside"),
        only=request.query.get("only", ""),
        text=request.query.get("text", ""),
    )


@part
async def proposals(supervisor: Supervisor, _: web.Request) -> Pieces:
    found = await supervisor.ask(q.ListProposals())
    yield macro("controls", "proposals", sum(proposal.state == "open" for proposal in found))


@part
async def settings(supervisor: Supervisor, request: web.Request) -> Pieces:
    session = request.match_info["session"]
    present = await supervisor.ask(q.GetSettings(session))
    yield macro("footer", "pickers", present)
    sandbox = (await supervisor.ask(q.GetStatus())).sandbox
    preparation = await supervisor.ask(q.GetPreparation(session))
    yield macro("footer", "offers", present, sandbox, preparation)


@part
async def meter(supervisor: Supervisor, request: web.Request) -> Pieces:
    session = await supervisor.ask(q.Show(request.match_info["session"], turns=False))
    yield macro("footer", "meter", await supervisor.ask(q.GetContext(session.id)), session)


def _named_turn(request: web.Request) -> q.ShowTurn:
    if "turn" not in request.query:
        raise Refusal(Code.BAD_REQUEST, "Name a turn.")
    return q.ShowTurn(request.match_info["session"], request.query["turn"])


@part
async def step(supervisor: Supervisor, request: web.Request) -> Pieces:
    for action in (await supervisor.ask(_named_turn(request))).steps:
        if isinstance(action, Action) and action.id == request.query.get("id"):
            yield macro("steps", "particulars", action)


@part
async def images(supervisor: Supervisor, request: web.Request) -> Pieces:
    named = _named_turn(request)
    for image in await supervisor.ask(q.ShowImages(named.session, request.query["turn"])):
        yield macro("diff", "image", image, "An image that was sent")


@part
async def timeline(supervisor: Supervisor, request: web.Request) -> Pieces:
    turn = (await supervisor.ask(_named_turn(request))).turn
    yield render("timeline.html", turn=turn, rows=timelines.rows(turn))


@part
async def diff(supervisor: Supervisor, request: web.Request) -> Pieces:
    named = _named_turn(request)
    found = await supervisor.ask(q.GetDiff(named.session, named.turn))
    for file in await asyncio.to_thread(diffs.parse, found.diff, diffs.REVIEW_LINES):
        yield macro("diff", "head", file)
        for chunk in paired_lines.highlighted(file):
            yield macro("diff", "lines", chunk, True)


@part
async def log(supervisor: Supervisor, request: web.Request) -> Pieces:
    for process in await supervisor.ask(q.ListProcesses(request.match_info["session"])):
        if process.id == request.query.get("id"):
            yield macro("processes", "log", process)


@part
async def comparison(supervisor: Supervisor, request: web.Request) -> Pieces:
    session = request.match_info["session"]
    yield render("comparison.html", session=session, comparison=await supervisor.ask(q.Compare(session)))


@part
async def merge(supervisor: Supervisor, request: web.Request) -> Pieces:
    yield macro("merging", "merge", await supervisor.ask(q.PreviewMerge(request.match_info["session"])))


@part
async def target(supervisor: Supervisor, request: web.Request) -> Pieces:
    yield macro("merging", "target", await supervisor.ask(q.PreviewMerge(request.match_info["session"])))


@part
async def hook_review(supervisor: Supervisor, request: web.Request) -> Pieces:
    yield render(
        "hook_review.html", review=await supervisor.ask(q.ReviewHooks(request.match_info["session"]))
    )


@part
async def command(supervisor: Supervisor, request: web.Request) -> Pieces:
    yield render("command.html", done=await supervisor.ask(await body_of(request, q.RunCommand)))


@part
async def sign_in(supervisor: Supervisor, _: web.Request) -> Pieces:
    try:
        async with contextlib.aclosing(supervisor.stream(q.SignIn())) as steps:
            async for progress in steps:
                yield render("sign_in.html", step=progress, problem=None)
                if progress.done:
                    return
    except Refusal as refusal:
        yield render("sign_in.html", step=None, problem=refusal.message)
