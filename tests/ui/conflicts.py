"""A session and its target that have both changed the same files."""

from protocol import requests as q
from tests.support.model import writes

# Markup in each of the clients, a Telegram command, and a control sequence.
ODD_NAME = "<img src=x> **[red]`b`** @bot\x1b[2J"
ODD_NAME_SHOWN = "<img src=x> **[red]`b`** @bot\\x1b[2J"
ODD_BRANCH = "<i>_t_</i>"


def diverge(desk, *names):
    desk.commit_files(dict.fromkeys(names, "Apples.\n"))
    desk.git("branch", "-m", ODD_BRANCH)
    desk.open().turn(*(writes(name, "Pears.\n") for name in names))
    desk.commit_files(dict.fromkeys(names, "Plums.\n"))
    return desk


def stop_at_a_conflict(desk, *names):
    diverge(desk, *names).do(q.UpdateFromSource, by_hand=True)
    return desk


def assert_merged(desk, contents):
    desk.watch(lambda update: update.session.state == "idle")
    assert desk.git("rev-parse", f"{desk.branch}^2") == desk.git("rev-parse", "HEAD")
    assert {name: desk.git("show", f"{desk.branch}:{name}") for name in contents} == contents
