"""Sends a browser to a session's server under a host name of the session's own.

A cookie goes to every port of a host. Under 127.0.0.1, the model's code would get the cookies of the user's
other local servers. Browsers resolve any name that ends in `.localhost` by themselves.
"""

import re

import trio

LONGEST_HEAD = 4 * 1024 * 1024
_FIRST_WORDS = re.compile(rb"[!-~]+ /")
_REQUEST_LINE = re.compile(rb"[!-~]+ (/[!-~]*) HTTP/1\.[01]\r\n")
_HOST = re.compile(rb"(?im)^host: *([^:\r]*)")
_ONLY_FROM_BROWSERS = re.compile(rb"(?im)^(cookie|origin|sec-fetch-\w+):")
_REDIRECT = (
    b"HTTP/1.1 307 Temporary Redirect\r\nLocation: http://%s:%d%s\r\n"
    b"Content-Length: 0\r\nConnection: close\r\n\r\n"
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


def redirect(message: bytes, name: str, port: int) -> bytes | None:
    """Returns the answer for a browser that used another name. A connection never changes its name."""
    request = _REQUEST_LINE.match(message)
    head = message.partition(b"\r\n\r\n")[0]
    if not (request and _ONLY_FROM_BROWSERS.search(head)):
        return None
    host = _HOST.search(head)
    if host and (b"." + host[1].lower()).endswith(f".{name}".encode()):
        return None
    return _REDIRECT % (name.encode(), port, request[1])


async def pass_on_a_greeting(
    server: trio.SocketStream, client: trio.SocketStream, checked: trio.Event
) -> None:
    """Some servers speak first. A web page that is sent unasked waits until the client has been checked."""
    said = b""
    while not checked.is_set() and (part := await server.receive_some()):
        said = said[-len(b"http") :] + part.lower()
        if b"http" in said:
            await checked.wait()
        await client.send_all(part)
