"""An editor's MCP servers, as our settings would give them."""

from collections.abc import Iterable

from acp import schema as s

from protocol.errors import Code, Refusal
from protocol.preferences import McpServer


def of_the_editor(given: Iterable[object]) -> dict[str, McpServer]:
    servers = {}
    try:
        for server in given:
            if isinstance(server, s.McpServerStdio):
                variables = {variable.name: variable.value for variable in server.env}
                servers[server.name] = McpServer(server.command, tuple(server.args), variables)
            elif isinstance(server, s.McpServerHttp | s.McpServerSse):
                headers = {header.name: header.value for header in server.headers}
                servers[server.name] = McpServer(url=server.url, headers=headers)
    except ValueError as error:
        raise Refusal(Code.BAD_REQUEST, f"One of the editor's MCP servers cannot be used. {error}.") from None
    return servers
