"""What every request must pass, whatever its route. Being on loopback proves nothing about who is asking."""

from aiohttp import web
from aiohttp.typedefs import Handler

from protocol.errors import Refusal
from protocol.peers import peer_of
from ui.web import assets, pages
from ui.web.credentials import Credentials

CREDENTIALS = web.AppKey("credentials", Credentials)
DATA_PREFIXES = ("/api/", "/parts/")
_ASSET_PREFIXES = ("/static/", f"{assets.ADDRESS}/")
_POLICY = "default-src 'none'; script-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'"
_PAGE_POLICY = (
    f"{_POLICY}; style-src 'self'; img-src 'self' data:; "
    "frame-src 'self' http://127.0.0.1:* http://*.localhost:*; frame-ancestors 'none'"
)
# xterm.js writes its own styles. It has a frame to itself, so that the page's policy can stay strict.
_TERMINAL = f"{assets.ADDRESS}/panel/terminal-frame.html"
_TERMINAL_POLICY = f"{_POLICY}; style-src 'self' 'unsafe-inline'; frame-ancestors 'self'"
_UNKNOWN_ACCOUNT = (
    "This system does not say which account has connected, so nobody is let in. "
    "The service needs netlink sockets or /proc/net/tcp. Meanwhile, use `tinyharness attach`."
)
_HEADERS = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Forbidden(Refusal):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(code, message)
        self.status = status


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    response.headers["Content-Security-Policy"] = (
        _TERMINAL_POLICY if request.path == _TERMINAL else _PAGE_POLICY
    )
    is_asset = request.path.startswith(assets.ADDRESS) and response.status == 200
    response.headers["Cache-Control"] = "private, max-age=31536000, immutable" if is_asset else "no-store"


@web.middleware
async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    _check_account(request)
    host = _own_host(request)
    _check_origin(request, host)
    credentials = request.app[CREDENTIALS]
    is_read = request.method in ("GET", "HEAD")
    # A script tag cannot send a header, and the assets are the same for everyone.
    if is_read and request.path.startswith(_ASSET_PREFIXES):
        return await handler(request)
    # Nor can a navigation. It gets the loader, which asks for the page again with the key.
    if is_read and "Authorization" not in request.headers and not request.path.startswith(DATA_PREFIXES):
        signs_in = credentials.admit(request.query.get("token", ""), host)
        return pages.page("loader.html", page_key=credentials.page_key(host) if signs_in else "")
    if not credentials.admit(_secret_of(request), host):
        raise Forbidden(
            401, "not_signed_in", "Not signed in. Run `tinyharness`, and open the link that it prints."
        )
    if not is_read and request.content_type != "application/json":
        raise Forbidden(415, "bad_request", "Send the request as application/json.")
    return await handler(request)


def _check_account(request: web.Request) -> None:
    """Another account can read the launcher's arguments, and have our port while the service is stopped."""
    connection = request.get_extra_info("socket")
    peer = peer_of(connection) if connection else "gone"
    if peer == "unknown":
        raise Forbidden(403, "unknown_account", _UNKNOWN_ACCOUNT)
    if peer != "ours":
        raise Forbidden(403, "foreign_account", "Only the account that runs TinyHarness may use it.")


def _own_host(request: web.Request) -> str:
    port = (request.get_extra_info("sockname") or (None, None))[1]
    host = request.headers.get("Host", "").lower()
    if host not in (f"127.0.0.1:{port}", f"localhost:{port}"):
        raise Forbidden(403, "foreign_host", f"Open TinyHarness at 127.0.0.1:{port}.")
    return host


def _check_origin(request: web.Request, host: str) -> None:
    """Another site, or another port of this host, may link to a page and do nothing else."""
    is_link = request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "document"
    is_own_origin = request.headers.get("Origin", f"http://{host}") == f"http://{host}"
    is_own_site = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
    if not (is_own_origin and (is_link or is_own_site)):
        raise Forbidden(403, "foreign_origin", "Only TinyHarness's own page may make requests.")


def _secret_of(request: web.Request) -> str:
    if "Authorization" in request.headers:
        return request.headers["Authorization"].removeprefix("Bearer ")
    # A page can set only this header on a WebSocket, so the key is the last of its subprotocols.
    return request.headers.get("Sec-WebSocket-Protocol", "").rpartition(",")[2].strip()
