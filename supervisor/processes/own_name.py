"""Sends a browser to a session's server under a host name of the session's own.

A cookie goes to every port of a host. Under 127.0.0.1, the model's code would get the cookies of the user's
other local servers. Browsers resolve any name that ends in `.localhost` by themselves.
"""

import re

import trio

LONGEST_HEAD = 4 * 1024 * 1024
_FIRST_WORDS = re.compile(rb"[!-~]+ /")
_REQUEST_LINE = re.compile(rb"[!-~]+ (/[!-~]*) HTTP/1\.[01]\r\n")
_HOST = re.compile(rb"(?im)^host: *(\[[^\r]*\]|[^:\r]*)(:\d+)?")
# A browser sends no `Sec-Fetch-Site` for a WebSocket. Node's `fetch` sends only `Sec-Fetch-Mode`.
_FROM_A_BROWSER = re.compile(rb"(?ims)^sec-fetch-site:|\A(?=.*^user-agent: *mozilla/)(?=.*^cookie:)")
_START_OF_A_PAGE = re.compile(rb"(?is)\A.{0,8}http|http/\d")
_SEARCHED_FOR_A_PAGE = 4096
_REDIRECT = (
    b"HTTP/1.1 307 Temporary Redirect\r\nLocation: http://%s%s%s\r\n"
    b"Content-Type: text/plain\r\nConnection: close\r\n\r\n"
    b"A browser must use this server's own host name. To use it at 127.0.0.1, run /ports open.\n"
)


async def first_message(client: trio.SocketStream) -> bytes:
    """Returns what the client sends first. Of an HTTP request, that includes all the headers."""
    message = b""
    while part := await client.receive_some():
        message += part
        if not _is_an_unfinished_request(message):
            break
        if len(message) > LONGEST_HEAD:
            raise ConnectionAbortedError
    return message


def _is_an_unfinished_request(message: bytes) -> bool:
    if b"\n" not in message:
        return bool(_FIRST_WORDS.match(message))
    return bool(_REQUEST_LINE.match(message)) and b"\r\n\r\n" not in message


def redirect(message: bytes, name: str) -> bytes | None:
    """Returns the answer for a browser that used another name.

    Only a connection's first request is checked, since a browser uses a connection for one name only.
    """
    request = _REQUEST_LINE.match(message)
    head = message.partition(b"\r\n\r\n")[0]
    host = _HOST.search(head)
    if not (request and host and _FROM_A_BROWSER.search(head)):
        return None
    if (b"." + host[1].lower()).endswith(f".{name}".encode()):
        return None
    # The port is the one that the browser used, which may be that of an SSH tunnel.
    return _REDIRECT % (name.encode(), host[2] or b"", request[1])


async def pass_on_a_greeting(
    server: trio.SocketStream, client: trio.SocketStream, checked: trio.Event
) -> None:
    """Some servers speak first. A web page that is sent unasked waits until the client has been checked."""
    said = b""
    while len(said) < _SEARCHED_FOR_A_PAGE and not checked.is_set():
        part = await server.receive_some()
        if not part:
            return
        said += part
        if _START_OF_A_PAGE.search(said):
            await checked.wait()
        await client.send_all(part)
