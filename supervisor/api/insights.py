"""The requests that draw on all journals: recall, the turn behind a line, and proposals."""

import os

from protocol import requests as q
from protocol import views as v
from protocol.errors import Code, Refusal
from protocol.states import TurnState
from supervisor.api.request import RequestContext, handles
from supervisor.base.layout import project_key
from supervisor.recall import why
from supervisor.recall.search import Filters, search
from supervisor.suggestions import decisions

QUERY_CHARACTERS = 2000


@handles(q.Recall)
async def recall(context: RequestContext, request: q.Recall) -> list[v.Citation]:
    if len(request.query) > QUERY_CHARACTERS:
        raise Refusal(Code.TOO_LARGE, f"A search may have {QUERY_CHARACTERS} characters.")
    if not request.query.strip():
        raise Refusal(Code.BAD_REQUEST, "Say what to search for.")
    state = request.state and request.state.lower()
    known = (*TurnState, "undone")
    if state and state not in known:
        raise Refusal(Code.BAD_REQUEST, f"A state is one of {', '.join(known)}.")
    root = await context.project_around(request.project) if os.path.isabs(request.project or "") else None
    filters = Filters(
        str(root) if root else request.project,
        project_key(root) if root else "",
        request.since,
        request.until,
        state,
    )
    hits = await context.service.index.read(
        lambda database: search(database, request.query, filters, request.limit)
    )
    return list(map(context.service.redactor.struct, hits))


@handles(q.Why)
async def origins(context: RequestContext, request: q.Why) -> list[v.Origin]:
    return await why.why(context.service.sessions, context.service.children, request.path, request.line)


@handles(q.ListProposals)
async def list_proposals(context: RequestContext, _: q.ListProposals) -> list[v.Proposal]:
    service = context.service
    return await decisions.listed(service.home, service.index, service.redactor)


@handles(q.AnswerProposal)
async def answer_proposal(context: RequestContext, request: q.AnswerProposal) -> v.Proposal:
    service = context.service
    return await decisions.answer(service.home, service.index, service.redactor, request)
