"""Every client shows a background process, its links and its log, and can stop it."""

import pytest
from playwright.sync_api import expect

from protocol import requests as q
from tests.support.needs import need
from tests.support.servers import link, processes, server, serves
from tests.ui.accessibility import violations
from tests.ui.drivers import button, open_conversation


@pytest.fixture
def serving(desk):
    need(desk.ask(q.GetStatus()).sandbox.level == "full", "a machine that gives the full sandbox")
    desk.open().turn(serves(f"echo '<b>Bold</b>'; {server()}"))
    desk.watch(lambda update: "Serving on" in update.session.processes[0].log)
    return desk


def test_the_page_links_to_a_server_and_shows_its_log_as_text(page, serving):
    open_conversation(page, serving)
    running = page.get_by_role("list", name="Background processes")
    expect(running.get_by_role("link", name="Open port 5173")).to_have_attribute("href", link(serving))
    assert violations(page) == []
    button(running, "Log of p1").click()
    expect(page.locator("#log")).to_have_text("<b>Bold</b>\nServing on 5173\n")


def test_the_page_stops_a_process_and_starts_it_again(page, serving):
    open_conversation(page, serving)
    button(page, "End p1").click()
    expect(page.locator("#running")).to_be_hidden()
    page.locator("#processes > summary").click()
    expect(page.get_by_role("region", name="Process p1")).to_contain_text("stopped")
    assert violations(page) == []
    button(page, "Start again").click()
    expect(button(page, "End p2")).to_be_visible()


def test_the_terminal_shows_a_process_and_its_end(serving, terminal):
    tty = terminal("attach", serving.id, columns=160).is_in_state("idle")
    tty.sees(f"Port 5173 opens at {link(serving)}")
    tty.sees("1 in the background")
    tty.enters("/processes p1")
    tty.sees("Serving on 5173")
    tty.enters("/processes stop p1")
    tty.sees("p1 stopped: echo")


def test_the_command_line_lists_processes(serving):
    printed = serving.cli("processes", serving.id).stdout
    assert (link(serving) in printed, "    Serving on 5173" in printed) == (True, True)
    assert serving.json("stop-process", serving.id, "p9", exit_code=1)["error"]["code"] == "bad_request"


def test_a_phone_can_list_and_stop_processes_but_opens_no_port(serving):
    def command(line):
        return serving.ask(q.RunCommand(line, session=serving.id), "telegram").text

    assert link(serving) in command("/processes")
    command("/processes stop")
    assert processes(serving)[0].state == "stopped"
    with pytest.raises(Exception, match="only on the machine itself"):
        command("/ports allow 5432")
