"""A web server for a session to run in the background, and a user's look at it."""

import contextlib
import http.client
import shlex
from urllib.parse import urlsplit

from protocol import requests as q
from tests.support.desk import eventually
from tests.support.model import runs

PORT = 5173
_SERVER = """
import socket, sys
server = socket.create_server((sys.argv[1], int(sys.argv[2])), family=10 if ":" in sys.argv[1] else 2)
print("Serving on", server.getsockname()[1])
while True:
    with server.accept()[0] as client:
        while client.recv(1000)[-4:] not in (b"", b"\\r\\n\\r\\n"):
            pass
        client.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + open("README.md", "rb").read())
"""
_CLIENT = """
import socket, sys
client = socket.create_connection((sys.argv[1], int(sys.argv[2])))
client.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
print(client.makefile().read())
"""


def server(port=PORT, address="127.0.0.1"):
    return f"python -uISc {shlex.quote(_SERVER)} {address} {port}"


def fetch(port=PORT, address="127.0.0.1"):
    return f"python -ISc {shlex.quote(_CLIENT)} {address} {port}"


def serves(command=None, **options):
    return runs(command or server(), background=True, **options)


def processes(desk):
    return desk.ask(q.ListProcesses(desk.id))


def link(desk):
    """The URL of the latest process's first port."""
    return eventually(lambda: processes(desk)[-1].ports)[0].url


def page_at(url):
    """The body, or None if nothing answers there."""
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)) as connection:
        try:
            connection.request("GET", "/")
            return connection.getresponse().read().decode()
        except ConnectionError:
            return None
