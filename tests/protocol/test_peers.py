"""Only a connection that is known to be our own account's is let in."""

import os
import socket
import subprocess
import sys

import pytest

from protocol import peers
from tests.support.needs import need

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a connection's account")
NO_SUCH_NETLINK_PROTOCOL = 99


@pytest.fixture(params=["with netlink", "without netlink"])
def server(request, monkeypatch):
    if request.param == "without netlink":
        monkeypatch.setattr(peers, "_NETLINK_SOCK_DIAG", NO_SUCH_NETLINK_PROTOCOL)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


def peer_at(server):
    with server.accept()[0] as connection:
        return peers.peer_of(connection)


def test_our_own_client_is_known_also_when_it_has_finished_sending(server):
    with socket.create_connection(server.getsockname()) as client:
        client.shutdown(socket.SHUT_WR)
        assert peer_at(server) == "ours"


def test_a_client_that_has_closed_is_nobodys(server):
    socket.create_connection(server.getsockname()).close()
    assert peer_at(server) == "gone"


def test_another_user_is_known(server):
    need(os.getuid() == 0, "root, to be another user")
    waits = f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}; cat <&3"
    with subprocess.Popen(["bash", "-c", waits], user=65534, cwd="/"):
        assert peer_at(server) == "another account"


def test_another_user_is_known_when_their_socket_is_bound_to_a_device(server):
    need(os.getuid() == 0, "root, to be another user")
    with socket.socket() as client:
        os.fchown(client.fileno(), 65534, -1)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        client.connect(server.getsockname())
        assert peer_at(server) == "another account"


def test_nobody_is_ours_where_the_system_does_not_say(server, monkeypatch):
    monkeypatch.setattr(peers, "_NETLINK_SOCK_DIAG", NO_SUCH_NETLINK_PROTOCOL)
    monkeypatch.setattr(peers, "TABLES", ("missing",))
    monkeypatch.setattr(peers, "_is_wsl", lambda: False)
    with socket.create_connection(server.getsockname()):
        assert peer_at(server) == "unknown"
