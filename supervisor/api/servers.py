"""The requests about MCP servers: signing in and out, and using an editor's."""

from protocol import requests as q
from protocol.errors import Code, Refusal
from protocol.preferences import McpServer, OAuthClient
from protocol.views import SignInStep
from supervisor.api.request import RequestContext, handles, local_only
from supervisor.base.wording import name_some


def to_sign_in_to(
    context: RequestContext, servers: dict[str, McpServer], name: str
) -> tuple[str, OAuthClient]:
    if context.is_remote:
        raise local_only("You can sign in or out")
    if name not in servers:
        raise Refusal(
            Code.BAD_REQUEST,
            f"There is no MCP server {name[:60]!r}. There are: {name_some(list(servers)) or 'none'}.",
        )
    server = servers[name]
    if not (server.url and server.oauth_client):
        raise Refusal(
            Code.BAD_REQUEST, f"{name} has no sign-in: it is a command, has a key, or has `oauth` off."
        )
    return server.url, server.oauth_client


async def _named(
    context: RequestContext, request: q.SignInToServer | q.SignOutOfServer
) -> tuple[str, OAuthClient]:
    resolved = context.resolve(await context.project_around(request.repository), whole=False)
    return to_sign_in_to(context, resolved.config.mcp_servers, request.name)


@handles(q.SignInToServer)
async def sign_in(context: RequestContext, request: q.SignInToServer) -> SignInStep:
    service = context.service
    url, client = await _named(context, request)
    if not request.wait:
        return SignInStep(url=await service.sign_ins.begin(service.nursery, url, client))
    await service.sign_ins.wait(url)
    return SignInStep(done=True)


@handles(q.SignOutOfServer)
async def sign_out(context: RequestContext, request: q.SignOutOfServer) -> bool:
    return await context.service.sign_ins.sign_out(*await _named(context, request))


@handles(q.LendServers)
async def lend_servers(context: RequestContext, request: q.LendServers) -> None:
    if context.is_remote:
        raise local_only("Servers can be added")
    async with context.service.sessions.use(request.session) as session:
        context.service.lent_servers[session.state.id] = request.servers
