"""Whole pages."""

import contextlib
from typing import Any

import msgspec
from aiohttp import web

from protocol import requests as q
from protocol.approval_levels import guarantee
from protocol.backends import BACKENDS
from protocol.errors import Code, Refusal
from ui.web import desktop, inbox
from ui.web.rendering import render
from ui.web.supervisor import SUPERVISOR

RECENT_PROJECTS = 8
HITS = 30
MORE_HITS = 150


def page(template: str, status: int = 200, **values: Any) -> web.Response:
    return web.Response(text=render(template, **values), status=status, content_type="text/html")


async def sessions(request: web.Request) -> web.Response:
    supervisor = request.app[SUPERVISOR]
    found = await supervisor.ask(q.ListSessions())
    if not found and not (await supervisor.ask(q.GetSettings())).configured:
        raise web.HTTPSeeOther("/setup")
    return page("sessions.html", sessions=found, current=None, only="", text="")


async def new_session(request: web.Request) -> web.Response:
    found = await request.app[SUPERVISOR].ask(q.ListSessions())
    recent = list(dict.fromkeys(session.project for session in found if session.project))
    return page("new.html", recent=recent[:RECENT_PROJECTS], has_picker=bool(desktop.picker()))


async def setup(request: web.Request) -> web.Response:
    supervisor = request.app[SUPERVISOR]
    present = None
    own = None
    offers = await supervisor.ask(q.FindProviders())
    keys = await supervisor.ask(q.ListKeys())
    with contextlib.suppress(Refusal):  # A backend that lacks a model is put right on this page.
        present = await supervisor.ask(q.GetSettings())
    with contextlib.suppress(Refusal):  # So is a config file that cannot be read.
        own = await supervisor.ask(q.GetUserSettings())
    offered = {offer.backend for offer in offers}
    sandbox = (await supervisor.ask(q.GetStatus())).sandbox
    in_use = present.backend if present and present.configured else None
    others = [
        backend
        for backend in BACKENDS.values()
        if (backend.is_set_up_by_hand or backend.name == in_use) and backend.name not in offered
    ]
    inherited = await supervisor.ask(q.ListInherited())
    profiles = await supervisor.ask(q.ListProfiles())
    return page(
        "setup.html",
        offers=offers,
        others=others,
        keys=keys,
        present=present,
        own=own,
        is_set_up=in_use is not None,
        addresses=await supervisor.ask(q.ListAddresses()),
        guarantee=guarantee(sandbox.level if sandbox else None),
        inherited=inherited,
        profiles=profiles,
    )


async def recall(request: web.Request) -> web.Response:
    supervisor = request.app[SUPERVISOR]
    fields = ("query", "project", "since", "until", "state")
    values = {name: request.query.get(name, "").strip() for name in fields}
    given = {name: value for name, value in values.items() if value}
    limit = MORE_HITS if "more" in request.query else HITS
    hits = None
    try:
        if "query" in given:
            hits = await supervisor.ask(msgspec.convert(given | {"limit": limit + 1}, q.Recall))
    except msgspec.ValidationError:
        raise Refusal(Code.BAD_REQUEST, "Give a day as 2026-12-31.") from None
    known = await supervisor.ask(q.ListSessions())
    projects = inbox.project_names(sorted(session.project for session in known if session.project))
    return page("recall.html", given=given, hits=hits, projects=projects, limit=limit, most=MORE_HITS)


async def proposals(request: web.Request) -> web.Response:
    found = await request.app[SUPERVISOR].ask(q.ListProposals())
    return page("proposals.html", proposals=[proposal for proposal in found if proposal.state != "rejected"])


async def conversation(request: web.Request) -> web.Response:
    session = await request.app[SUPERVISOR].ask(q.Show(request.match_info["session"], turns=False))
    return page("conversation.html", session=session)
