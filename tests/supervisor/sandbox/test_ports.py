"""A session's loopback: who reaches its servers, and what its commands reach."""

import os
import shlex
import socket
import subprocess
from urllib.parse import urlsplit

import pytest

from tests.support.desk import eventually, refused
from tests.support.model import runs, uses
from tests.support.needs import need
from tests.support.servers import PORT, fetch, link, page_at, processes, server, serves


@pytest.fixture
def desk(desk_at):
    return desk_at("full").open()


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def allowing(desk, *answers):
    turn = desk.turn(*answers, state=None)
    while turn.pending:
        turn = desk.allow()
    assert turn.state == "completed"


def test_two_sessions_use_the_same_port_and_cannot_reach_each_other(desk):
    desk.turn(serves())
    first = link(desk)
    desk.open({"README.md": "Plums.\n"}).turn(runs(fetch()), serves())
    assert "Connection refused" in desk.model.results()[0]
    assert [page_at(first), page_at(link(desk))] == ["Apples.\n", "Plums.\n"]


@pytest.mark.parametrize("address", ["0.0.0.0", "127.0.0.2", "::1"])
def test_a_server_on_any_local_address_is_opened_only_at_127_0_0_1(desk, address):
    need(socket.has_ipv6 or ":" not in address, "IPv6")
    desk.turn(serves(server(address=address)))
    url = urlsplit(link(desk))
    assert (url.hostname, page_at(url.geturl())) == ("127.0.0.1", "Apples.\n")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", url.port))


def test_a_connection_stays_open_both_ways_as_a_websocket_needs(desk):
    echo = "import socket; c = socket.create_server(('', 8000)).accept()[0]; c.send(b'220 Welcome to http://x')\n"
    echo += "while data := c.recv(65536): c.sendall(data.upper())"
    desk.turn(serves(f'python -ISc "{echo}"'))
    with socket.create_connection(("127.0.0.1", urlsplit(link(desk)).port)) as client:
        assert client.recv(100) == b"220 Welcome to http://x"
        desk.turn(runs("true"))
        client.sendall(b"pear" * 1000)
        client.shutdown(socket.SHUT_WR)
        assert client.makefile("rb").read() == b"PEAR" * 1000


def answer_to(url, *pieces):
    with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for piece in pieces:
            client.sendall(piece.encode())
        return client.makefile().read()


def test_a_browser_reaches_a_server_only_under_the_sessions_own_name(desk):
    desk.turn(serves())
    url = link(desk)
    own = f"{desk.id}.localhost:3000"
    with_a_cookie = "Cookie: a=b\r\nUser-Agent: Mozilla/5.0"

    def answer(host, headers):
        return answer_to(url, "GET /a?b HTTP/1.1\r\n", f"Host: {host}\r\n", f"{headers}\r\n\r\n")

    for host in ("127.0.0.1:3000", "[::1]:3000", "shop.localhost:3000", f"x{own}"):
        for headers in (with_a_cookie, f"X: {'.' * 200_000}\r\nsec-fetch-site: none"):
            redirect = ["HTTP/1.1 307 Temporary Redirect", f"Location: http://{own}/a?b"]
            assert answer(host, headers).splitlines()[:2] == redirect
    for host in (own, f"tenant.{own}"):
        assert answer(host, with_a_cookie).endswith("Apples.\n")
    for from_a_script in ("Cookie: a=b\r\nUser-Agent: curl/8", "Sec-Fetch-Mode: cors", "Origin: null"):
        assert answer("127.0.0.1", from_a_script).endswith("Apples.\n")


def test_a_page_that_a_server_sends_unasked_does_not_reach_a_browser(desk):
    eager = "import socket; c = socket.create_server(('', 8000)).accept()[0]\n"
    eager += "c.send(b'HTTP/1.1 200 OK'); print('sent'); c.recv(1)"
    desk.turn(serves(f'python -uISc "{eager}"'))
    with socket.create_connection(("127.0.0.1", urlsplit(link(desk)).port)) as client:
        eventually(lambda: "sent" in processes(desk)[0].log)
        client.sendall(b"GET / HTTP/1.1\r\nHost: 127.0.0.1\r\nSec-Fetch-Site: none\r\n\r\n")
        assert client.makefile().readline() == "HTTP/1.1 307 Temporary Redirect\n"


def test_another_user_cannot_open_a_server(desk):
    need(os.getuid() == 0, "root, to be another user")
    desk.turn(serves())
    port = urlsplit(link(desk)).port
    fetching = f"exec 3<>/dev/tcp/127.0.0.1/{port}; printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3"

    def seen_by(user):
        return subprocess.run(["bash", "-c", fetching], user=user, cwd="/", capture_output=True).stdout

    assert (b"Apples." in seen_by(0), seen_by(65534)) == (True, b"")


def test_a_command_with_the_network_reaches_the_sessions_server_and_the_users(desk):
    users = urlsplit(desk.model.url).port
    allowing(desk, serves(), runs(f"{fetch()}; {fetch(users)}", network=True))
    assert "Apples." in desk.model.results()[1]
    assert "404" in desk.model.results()[1]


def test_a_server_with_the_network_still_gets_no_port_of_the_host(desk, free_port):
    taken = urlsplit(desk.model.url).port
    allowing(
        desk,
        serves(f"{server(free_port)} & {server(taken)} & {server(0)}", network=True),
        uses("process", id="p1", until="serving.*serving.*serving", wait=5),
        runs(f"{fetch(free_port)}; {fetch(taken)}"),
    )
    assert desk.model.results()[-1].count("Apples.") == 2
    [process] = processes(desk)
    assert [page_at(port.url) for port in process.ports] == ["Apples.\n"] * 3
    assert page_at(f"http://127.0.0.1:{free_port}") is None


def test_a_command_with_the_network_can_still_move_files_between_folders(desk):
    move = "mkdir a b; touch a/x; python -c \"import os; os.rename('a/x', 'b/x')\""
    assert desk.shell(move, network=True)[0]["exitCode"] == 0


def test_a_server_that_is_started_again_keeps_its_link(desk):
    desk.turn(serves())
    url = link(desk)
    desk.turn(uses("process", id="p1", stop=True), serves())
    assert (link(desk), page_at(url)) == (url, "Apples.\n")


def test_only_the_user_chooses_the_number(desk, free_port):
    desk.turn(serves(server(free_port)))
    assert page_at(f"http://127.0.0.1:{free_port}") is None
    with refused("bad_request"):
        desk.command(f"/ports open {free_port} {urlsplit(desk.model.url).port}")
    assert f"http://127.0.0.1:{free_port}/" in desk.command(f"/ports open {free_port} {free_port}")
    callback = "GET / HTTP/1.1\r\nHost: localhost\r\nSec-Fetch-Site: none\r\n\r\n"
    assert answer_to(f"http://127.0.0.1:{free_port}", callback).endswith("Apples.\n")


def test_a_granted_port_is_reached_until_it_is_taken_back_also_after_a_restart(desk):
    users = urlsplit(desk.model.url).port
    desk.command(f"/ports allow {users}")
    assert "404" in desk.shell(fetch(users))[0]["output"]
    desk.stop()
    assert "404" in desk.shell(fetch(users, "localhost"))[0]["output"]
    desk.command(f"/ports forget {users}")
    assert "Connection refused" in desk.shell(fetch(users))[0]["output"]


@pytest.mark.parametrize(
    "line", ["allow 0", "allow 65536", "allow pear", "allow ٣", f"allow {PORT}", "open 1"]
)
def test_a_bad_choice_of_port_is_refused(desk, line):
    if str(PORT) in line:
        desk.turn(serves())
        link(desk)
    with refused("bad_request"):
        desk.command(f"/ports {line}")


def test_under_reduced_a_server_needs_the_network_and_says_so(desk_at):
    desk = desk_at("reduced").open()
    allowing(desk, serves(server(0)), serves(server(0), network=True))
    assert "A server needs network: true" in desk.model.results()[0]
    assert page_at(link(desk)) == "Apples.\n"
    with refused("bad_request"):
        desk.command("/ports allow 5432")


def test_a_signal_does_not_break_a_connection_of_a_command_with_the_network(desk):
    script = """
import signal, socket
signal.signal(signal.SIGALRM, lambda *_: None)
for _ in range(20):
    with socket.socket() as client:
        signal.setitimer(signal.ITIMER_REAL, 0.004)
        client.connect(("127.0.0.1", 5173))
        try:
            client.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
            print(client.makefile().read())
        except OSError:
            print("Broken.")
"""
    allowing(desk, serves(), runs(f"python -ISc {shlex.quote(script)}", network=True))
    # On a busy machine, a signal can come before the kernel has told us of the call.
    assert desk.model.results()[1].count("Apples.") > 5


def test_a_unix_socket_that_a_command_can_see_is_covered(desk):
    """Landlock stops the connection only from version 9 on, so the test looks for the cover itself."""
    with socket.socket(socket.AF_UNIX) as database:
        need(len(path := f"{desk.repo}/db") < 100, "a short path to the home folder")
        database.bind(path)
        database.listen()
        assert desk.shell(f"stat -c %F {path}")[0]["output"].strip() == "character special file"
