"""MCP servers on HTTP. They are the SDK's own, and one of them wants a sign-in."""

import base64
import contextlib
import hashlib
import json
import secrets
import socket
import threading
from urllib.parse import parse_qsl, urlencode

ALLOWED = {"allow": ["mcp__*"]}


@contextlib.contextmanager
def served(make_app, port=0):
    """`make_app` is given the server's address, which is also yielded."""
    import uvicorn

    with socket.create_server(("127.0.0.1", port)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        config = uvicorn.Config(
            make_app(url), interface="asgi3", log_level="critical", timeout_graceful_shutdown=1
        )
        running = uvicorn.Server(config)
        (thread := threading.Thread(target=running.run, args=([listener],))).start()
        try:
            yield url
        finally:
            running.should_exit = True
            thread.join()


def press(pressed):
    from mcp.server import MCPServer

    server = MCPServer("press")
    server.tool(name="press")(lambda apples: pressed.append(apples) or f"{apples} pressed")
    return server


class Guarded:
    """An authorization server and the MCP server behind it. Its user agrees to everything."""

    def __init__(self):
        self.app = press([]).streamable_http_app()
        self.clients = {}
        self.valid = set()
        self.issued = []
        self.grants = []
        self.registers = True
        self._codes = {}

    def at(self, url):
        self.url = url
        return self

    async def __call__(self, scope, receive, send):
        from starlette.requests import Request
        from starlette.responses import Response

        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request = Request(scope, receive)
        if request.url.path != "/mcp":
            status, body, headers = self._answer(
                request.url.path, dict(request.query_params), await request.body()
            )
        elif request.headers.get("authorization", "").removeprefix("Bearer ") in self.valid:
            return await self.app(scope, receive, send)
        else:
            status, body = 401, {}
            headers = {"WWW-Authenticate": f'Bearer resource_metadata="{self.url}/about", scope="press"'}
        return await Response(json.dumps(body), status, headers, "application/json")(scope, receive, send)

    def _answer(self, path, query, body):
        match path:
            case "/about":
                return 200, {"resource": f"{self.url}/mcp", "authorization_servers": [self.url]}, {}
            case "/.well-known/oauth-authorization-server":
                ends = ["authorization", "token", *["registration"] * self.registers]
                about = {
                    "issuer": self.url,
                    "response_types_supported": ["code"],
                    "code_challenge_methods_supported": ["S256"],
                    "token_endpoint_auth_methods_supported": ["none", "client_secret_post"],
                }
                return 200, about | {f"{end}_endpoint": f"{self.url}/{end}" for end in ends}, {}
            case "/registration":
                name = secrets.token_hex(4)
                self.clients[name] = None
                return 201, json.loads(body) | {"client_id": name}, {}
            case "/authorization":
                code = secrets.token_hex(4)
                self._codes[code] = query
                answer = urlencode({"code": code, "state": query["state"]})
                return 302, {}, {"Location": f"{query['redirect_uri']}?{answer}"}
            case "/token":
                return self._tokens(dict(parse_qsl(body.decode())))
        return 404, {}, {}

    def _tokens(self, form):
        if form["grant_type"] == "refresh_token":
            is_granted = form["refresh_token"] == self.issued[-1]
        else:
            asked = self._codes.pop(form["code"])
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
            is_granted = proof.decode().rstrip("=") == asked["code_challenge"] and asked["scope"] == "press"
        if not is_granted or self.clients.get(form.get("client_id"), "unknown") != form.get("client_secret"):
            return 400, {"error": "invalid_grant"}, {}
        self.grants.append(form["grant_type"])
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        self.issued += [access, refresh]
        self.valid.add(access)
        return (
            200,
            {"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": 3600},
            {},
        )
