"""The terminal's Esc, menus, folds and pickers, and two terminals on one session."""

import shlex
import subprocess

import pytest

from protocol import requests as q
from tests.support.desk import EXECUTABLE, eventually
from tests.support.model import hangs, runs, says, uses, writes
from tests.support.needs import program

ESC, CTRL_O, CTRL_P, CTRL_T, PAGE_DOWN = "\x1b", "\x0f", "\x10", "\x14", "\x1b[6~"


@pytest.fixture
def attach(desk, terminal):
    desk.open()
    return lambda **options: terminal("attach", desk.id, **options)


def test_esc_stops_a_turn_and_enter_completes_a_word_that_is_begun(desk, attach):
    tty = attach().is_in_state("idle")
    desk.model.first(hangs("Half"))
    tty.enters("Think.")
    tty.sees("Half")
    tty.types(ESC)
    desk.wait("interrupted")
    tty.types("/eff")
    tty.sees("how hard the model reasons")
    tty.types("\r")
    tty.enters("high")
    tty.sees("Reasoning effort: high.")


def test_output_a_long_approval_and_a_long_paste_fold_and_lose_nothing(desk, attach):
    desk.configure(rules={"ask": ["edit"]})
    tty = attach(rows=20).is_in_state("idle")
    rows = "".join(f"row {n}\n" for n in range(100))
    desk.model.plays(runs("seq 901 950"), writes("long.txt", rows))
    tty.types(f"Read \x1b[200~{rows}\x1b[201~")
    tty.sees("› Read [Paste 1: 100 lines]")
    tty.enters(" now")
    tty.sees("47 more lines (Ctrl-O) 948 949 950")
    tty.sees("[y] allow")
    assert desk.show().turns[0].prompt == f"Read {rows} now"
    assert "+row 50" not in tty.text
    tty.types(CTRL_O)
    tty.sees("PgDn")
    tty.types(PAGE_DOWN * 20)
    tty.until(lambda shown: "\nlong.txt\n+row" in shown and shown.count("+row 98") == 2)
    tty.types("\x1b[D")
    tty.sees("Run seq 901 950 901 902")
    tty.enters("y")
    tty.sees("Done.")


def test_the_pickers_search_sessions_models_and_turns_and_keep_the_draft(desk, attach):
    desk.turn(says("Sown."), prompt="Sow the beans")
    tty = attach().is_in_state("idle")
    first = desk.session
    desk.open().turn(uses("question", question="Which tree?"), prompt="Prune", state=None)
    tty.sees("1 other waiting")
    tty.types(f"Half a thought{ESC}m")
    tty.sees("scripted (in use)")
    tty.types("studx\r\x7f")
    tty.until(lambda shown: "› stud" in shown and "(in use)" not in shown and "understudy" in shown)
    tty.types("\r")
    tty.sees("now uses understudy")
    tty.sees("› Half a thought")
    tty.types(f"\x15{CTRL_T}")
    tty.sees("Edit and resend 1: Sow the beans")
    tty.types("\r")
    eventually(lambda: desk.ask(q.Show(first.id)).rewound)
    tty.sees("› Sow the beans", 2)
    tty.types(CTRL_P)
    tty.sees("waits for you · Prune · orchard")
    tty.types("\r")
    tty.sees("Which tree?")


def test_a_second_terminal_watches_until_it_takes_control_or_the_first_leaves(desk, attach):
    desk.configure(rules={"ask": ["edit"]})
    first, second = attach().is_in_state("idle"), attach().is_in_state("idle")
    desk.model.plays(writes("pear"))
    first.enters("Plant.")
    first.sees("[y] allow")
    second.sees("Another terminal controls this turn.")
    second.chooses("t", "take control")
    first.sees("Another terminal controls this turn.")
    second.close()
    first.chooses("y", "allow")
    first.sees("Done.")


def test_a_narrower_window_leaves_no_line_twice(desk, request):
    def tmux(*arguments):
        command = [program("tmux"), "-u", "-f", "/dev/null", "-S", desk.root / "t", *arguments]
        return subprocess.run(command, env=desk.env, cwd=desk.root, capture_output=True, text=True).stdout

    def shown():
        return tmux("capture-pane", "-p", "-J", "-S", "-")

    desk.open().begin(hangs("Start " + "of a long line " * 9))
    request.addfinalizer(lambda: tmux("kill-server"))
    tmux("new-session", "-d", "-x", "160", "-y", "30", shlex.join([str(EXECUTABLE), "attach", desk.id]))
    eventually(lambda: "Start of" in shown())
    tmux("resize-window", "-x", "60")
    eventually(lambda: "\nline of a long" in shown() or "\nlong line of a" in shown())
    assert (shown().count("Start of"), shown().count("Tend the orchard")) == (1, 1), shown()
