"""Whole pages, and the parts that a page fetches again."""

from typing import Any

from aiohttp import web

from protocol import requests as q
from protocol.backends import BACKENDS
from ui.web.rendering import render
from ui.web.supervisor import SUPERVISOR

RECENT_PROJECTS = 8


def page(template: str, status: int = 200, **values: Any) -> web.Response:
    return web.Response(text=render(template, **values), status=status, content_type="text/html")


async def sessions(request: web.Request) -> web.Response:
    supervisor = request.app[SUPERVISOR]
    found = await supervisor.ask(q.ListSessions())
    if not found and not (await supervisor.ask(q.GetSettings())).configured:
        raise web.HTTPSeeOther("/setup")
    return page("sessions.html", sessions=found)


async def session_list(request: web.Request) -> web.Response:
    return page("session_list.html", sessions=await request.app[SUPERVISOR].ask(q.ListSessions()))


async def new_session(request: web.Request) -> web.Response:
    found = await request.app[SUPERVISOR].ask(q.ListSessions())
    recent = list(dict.fromkeys(session.project for session in found if session.project))
    return page("new.html", recent=recent[:RECENT_PROJECTS])


async def setup(request: web.Request) -> web.Response:
    offers = await request.app[SUPERVISOR].ask(q.FindProviders())
    offered = {offer.backend for offer in offers}
    others = [
        backend
        for backend in BACKENDS.values()
        if (backend.needs_key or not backend.base_url) and backend.name not in offered
    ]
    return page("setup.html", offers=offers, others=others)


async def conversation(request: web.Request) -> web.Response:
    session = await request.app[SUPERVISOR].ask(q.Show(request.match_info["session"], turns=False))
    return page("conversation.html", session=session)


async def settings(request: web.Request) -> web.Response:
    supervisor = request.app[SUPERVISOR]
    return page(
        "settings.html",
        settings=await supervisor.ask(q.GetSettings(request.match_info["session"])),
        sandbox=(await supervisor.ask(q.GetStatus())).sandbox,
        preparation=await supervisor.ask(q.GetPreparation(request.match_info["session"])),
    )


async def diff(request: web.Request) -> web.Response:
    found = await request.app[SUPERVISOR].ask(
        q.GetDiff(request.match_info["session"], request.query.get("turn"))
    )
    return page("diff.html", text=found.diff)


async def hook_review(request: web.Request) -> web.Response:
    return page(
        "hook_review.html",
        review=await request.app[SUPERVISOR].ask(q.ReviewHooks(request.match_info["session"])),
    )
