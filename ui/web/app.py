"""The route table, and how a refusal is shown."""

from aiohttp import web
from aiohttp.typedefs import Handler

from protocol.client import Client
from protocol.errors import Code, Refusal
from protocol.frames import INBOUND_LIMIT, MIB
from protocol.home import Home
from protocol.requests import Problem
from ui.link import Supervisor
from ui.web import api, assets, desktop, events, guards, pages, parts, side_panel, terminal
from ui.web.credentials import Credentials
from ui.web.rendering import for_the_page
from ui.web.supervisor import SUPERVISOR

BODY_LIMIT = INBOUND_LIMIT
_STATUSES: dict[str, int] = {
    Code.BAD_REQUEST: 400,
    Code.NO_SUCH_SESSION: 404,
    Code.TOO_LARGE: 413,
    Code.INTERNAL_ERROR: 500,
    Code.SERVICE_STOPPED: 503,
    Code.SERVICE_UNAVAILABLE: 503,
}


def create_app(home: Home, token: str) -> web.Application:
    app = web.Application(middlewares=[show_refusals, guards.guard], client_max_size=BODY_LIMIT)
    app[SUPERVISOR] = Supervisor(Client(home, "browser"))
    app[guards.CREDENTIALS] = Credentials(token)
    app.on_response_prepare.append(guards.add_headers)
    app.add_routes(
        [
            web.get("/", pages.sessions),
            web.get("/new", pages.new_session),
            web.get("/setup", pages.setup),
            web.get("/recall", pages.recall),
            web.get("/proposals", pages.proposals),
            web.get("/sessions/{session}", pages.conversation),
            web.get("/parts/sessions", parts.session_list),
            web.get("/parts/sessions/{session}/settings", parts.settings),
            web.get("/parts/sessions/{session}/meter", parts.meter),
            web.get("/parts/sessions/{session}/step", parts.step),
            web.get("/parts/sessions/{session}/timeline", parts.timeline),
            web.get("/parts/sessions/{session}/log", parts.log),
            web.get("/parts/sessions/{session}/diff", parts.diff),
            web.get("/parts/sessions/{session}/comparison", parts.comparison),
            web.get("/parts/sessions/{session}/merge", parts.merge),
            web.get("/parts/sessions/{session}/target", parts.target),
            web.get("/parts/sessions/{session}/hooks", parts.hook_review),
            web.get("/parts/sessions/{session}/events", events.stream, allow_head=False),
            web.get("/parts/sessions/{session}/images", parts.images),
            web.get("/parts/sessions/{session}/changes", side_panel.changes),
            web.get("/parts/sessions/{session}/context", side_panel.context),
            web.get("/parts/sessions/{session}/folder", side_panel.folder),
            web.get("/parts/sessions/{session}/file", side_panel.file),
            web.get("/parts/sessions/{session}/preview", side_panel.preview),
            web.get("/parts/sessions/{session}/terminal", terminal.connect, allow_head=False),
            web.get("/parts/proposals", parts.proposals),
            web.post("/parts/command", parts.command),
            web.post("/parts/sign-in", parts.sign_in),
            web.post("/parts/pick-folder", desktop.pick_folder),
            web.post("/parts/one-time-token", one_time_token),
            web.post("/api/{name}", api.forward),
            web.static(assets.ADDRESS, assets.FOLDER),
            web.static("/static", assets.FOLDER),
        ]
    )
    return app


async def one_time_token(request: web.Request) -> web.Response:
    return api.json_response(request.app[guards.CREDENTIALS].issue_one_time_token())


@web.middleware
async def show_refusals(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        try:
            return await handler(request)
        except web.HTTPRequestEntityTooLarge:
            raise Refusal(
                Code.TOO_LARGE, f"The request is over the limit of {BODY_LIMIT // MIB} MiB."
            ) from None
    except Refusal as refusal:
        status = refusal.status if isinstance(refusal, guards.Forbidden) else _STATUSES.get(refusal.code, 409)
        if request.path.startswith(guards.DATA_PREFIXES):
            return api.json_response(
                {"error": Problem(refusal.code, for_the_page(refusal.message), refusal.remedy)}, status
            )
        if isinstance(refusal, guards.Forbidden):
            return web.Response(text=refusal.message, status=status)
        return pages.page("refusal.html", status, message=refusal.message)
