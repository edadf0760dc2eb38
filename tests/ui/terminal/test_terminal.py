import concurrent.futures
import contextlib
import json
import re
import subprocess
import threading

import pytest
from playwright.sync_api import expect

from protocol import requests as q
from protocol.errors import Refusal
from tests.support.desk import EXECUTABLE, KEY, eventually, put
from tests.support.model import delta, hangs, runs, says, uses, writes
from tests.ui.drivers import button, open_conversation, send

UP, DOWN, RIGHT, ALT_LEFT, ALT_ENTER = "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[1;3D", "\x1b\r"
CTRL_C, CTRL_D, CTRL_G, CTRL_R = "\x03\x04\x07\x12"
COLOUR = re.compile(rb"\x1b\[(?:[\d;]*;)?(3[0-8]|9[0-7])[;m]")


@pytest.fixture
def attach(desk, terminal):
    desk.open({"README.md": "Apples.\n", "src/pruning.py": "", "two words.txt": ""})
    return lambda **options: terminal("attach", desk.id, **options).is_in_state("idle")


def prompts(desk, count):
    eventually(lambda: len(desk.show().turns) == count)
    desk.wait()
    return [turn.prompt for turn in desk.show().turns]


def test_a_reply_streams_as_markdown_and_each_line_reaches_the_scrollback_once(desk, attach):
    tty, gate = attach(columns=60, rows=12), threading.Event()
    code = "cut(" + "branch, " * 9 + ")"
    paragraphs = (f"Paragraph **{n}** of 梨の木 `Vec<T>` <b>.\n\n" for n in range(12))
    desk.model.plays(
        writes("pear", "Ripe\n"), says(*paragraphs, "So f", gate, f"ar.\n\n```py\n{code}\n\nend()\n```\n")
    )
    tty.enters("Talk.")
    tty.sees("So f")
    assert "Paragraph 0 of 梨の木 Vec<T> <b>." in tty.screen.scrolled
    tty.resize(90, 12)
    gate.set()
    tty.sees("total")
    shown = tty.is_in_state("idle").text
    assert re.findall(r"Paragraph (\d+)", shown) == list(map(str, range(12)))
    assert shown.count("So far.") == 1
    assert f"\n{code}\n\nend()\n" in shown
    assert "✓ Write pear" in shown
    assert "\n+Ripe\n" in shown
    assert f"Committed {desk.wait().commit[:10]}" in shown
    assert re.search(r"210 in · 21 out .* 2 steps", shown)
    assert COLOUR.search(tty.raw)
    assert b"\x1b[?1049h" not in tty.raw


def test_nothing_that_a_model_or_a_command_prints_can_drive_the_terminal(desk, attach):
    tty, attack = attach(), "\x1b]0;owned\x07\x1b[2J\x9b2J"
    desk.model.plays(
        runs("printf '\\033]0;owned\\007'; exit 1"),
        writes(f"a{attack}", attack),
        says(f"{attack} &#27;[2J [a link](https://example.invalid/path)\n\n```{attack}\n{attack}\n```"),
    )
    tty.enters("Go.")
    tty.sees("total")
    assert tty.screen.title == ""
    assert b"\x1b[2J" not in tty.raw
    assert "\x9b".encode() not in tty.raw
    assert "https://example.invalid/path" in tty.text


def test_lines_words_pastes_and_an_editor_make_the_prompt(desk, attach):
    editor = put(desk.root / "editor", '#!/bin/sh\necho " and pears" >> "$1"\n', 0o755)
    tty = attach(EDITOR=str(editor))
    tty.enters(f"one\ntwo four{ALT_LEFT}three ")
    prompts(desk, 1)
    tty.enters("\x1b[200~pasted\r\n/help\r\x1b[201~end")
    prompts(desk, 2)
    tty.types(f"apples{CTRL_G}")
    tty.sees("and pears")
    tty.types("\r")
    assert prompts(desk, 3) == ["one\ntwo three four", "pasted\n/help\nend", "apples\n and pears"]


def test_history_outlasts_the_client_can_be_searched_and_holds_no_key(desk, attach):
    tty = attach()
    for count, line in enumerate(("Prune the plums", f"Use {KEY}", "Water the quince"), 1):
        tty.enters(line)
        prompts(desk, count)
    tty.types(CTRL_D)
    assert tty.exits() == 0
    assert desk.files_holding(KEY) == []
    tty = attach()
    tty.types(UP)
    tty.sees("› Water the quince", 2)
    tty.types(f"{DOWN}{CTRL_R}plum\r\r")
    assert prompts(desk, 4)[-1] == "Prune the plums"


def test_commands_and_files_are_completed(desk, attach):
    tty = attach()
    tty.types("/eff")
    tty.sees("how hard the model reasons")
    tty.sees("› /effort")
    tty.types("\thi")
    tty.sees("› /effort high")
    tty.enters(RIGHT)
    tty.sees("Reasoning effort: high.")
    tty.types("Read @prun")
    tty.sees("@src/pruning.py")
    tty.enters("\tnow")
    assert prompts(desk, 1) == ["Read @src/pruning.py now"]
    tty.enters("/nonesuch")
    tty.sees("There is no command")
    tty.enters("quit")
    assert tty.exits() == 0


def test_a_shell_command_is_confined_committed_undoable_and_shown_to_the_model(desk, attach):
    tty, before = attach(), desk.everything()
    tty.enters(f"!cat README.md > copy; rev copy; cd {desk.repo} && touch out")
    tty.sees(".selppA")
    assert desk.wait("completed").commit
    assert desk.committed() == ["copy"]
    assert not (desk.repo / "out").exists()
    assert desk.model.requests == desk.model.side_requests == []
    desk.turn()
    assert ".selppA" in desk.model.latest()
    desk.do(q.Undo)
    assert desk.everything() == before
    tty.sees("Undid")


def test_a_new_link_is_not_shown_as_a_file_of_one_line(desk, attach):
    tty = attach()
    tty.enters("!ln -s elsewhere door")
    tty.sees("Committed")
    assert "new symbolic link" in tty.text


def test_a_command_that_begins_a_turn_is_shown_once(desk, attach):
    tty = attach()
    tty.enters("/shipcheck")
    tty.sees("Tests: not run")
    assert tty.text.count("› /shipcheck") == 1


def test_typing_during_a_turn_steers_or_queues_and_ctrl_c_stops(desk, attach):
    tty, gate = attach(), threading.Event()
    desk.model.first(says("Looking", gate), hangs("Half a thought"))
    tty.enters("Pick.")
    tty.sees("Looking")
    tty.enters("Only ripe ones.")
    tty.types(f"Then rest.{ALT_ENTER}")
    tty.sees("Queued: Then rest.")
    gate.set()
    tty.sees("Half a thought")
    assert desk.model.requests[-1]["messages"][-1]["content"] == "Only ripe ones."
    tty.types(CTRL_C)
    tty.chooses("r", "release")
    tty.sees("Done.")
    assert desk.show().turns[0].state == "interrupted"
    assert tty.text.count("Half a thought") == 1


def test_a_draft_is_never_taken_for_an_answer_and_a_denial_can_say_why(desk, attach):
    desk.env["APPROVAL_POLICY"] = "always"
    tty, gate = attach(), threading.Event()
    pick = runs("touch pear")
    pick.events.insert(0, gate)
    desk.model.plays(
        pick, uses("question", question="Which row?", options=["North", "South"]), runs("touch plum")
    )
    tty.enters("Pick.")
    tty.is_in_state("running").types("An")
    gate.set()
    tty.sees("[y] allow")
    tty.types("y")
    tty.sees("› Any")
    tty.sees("clear it (Ctrl-U)")
    assert desk.wait().pending
    tty.types("\x15")
    tty.enters("/model")
    tty.chooses("2", "understudy")
    tty.chooses("d", "deny with a note")
    tty.sees("Your answer")
    tty.enters("Not ripe")
    tty.chooses("2", "South")
    tty.chooses("1", "for this session")
    tty.sees("Committed")
    assert desk.results()[:2] == [{"error": "The user denied this call. Not ripe"}, {"answer": "South"}]
    assert "touch plum" in desk.command("/approvals")


def test_it_offers_trust_and_an_install(desk, terminal):
    desk.open({"agent.config.json": json.dumps({"effort": "low"}), "requirements.txt": ""})
    tty = terminal("attach", desk.id)
    tty.sees('effort: "low"')
    tty.chooses("y", "trust them")
    tty.chooses("n", "no, thanks")
    eventually(lambda: not desk.ask(q.GetPreparation(desk.id)).offered)
    assert desk.ask(q.GetSettings(desk.id)).effort == "low"


def test_it_restarts_a_killed_service_waits_for_a_stopped_one_and_repeats_no_line(desk, attach):
    tty = attach()
    desk.model.first(hangs("First thought"))
    desk.model.plays(says("Second thought."))
    tty.enters("Think.")
    tty.sees("First thought")
    desk.kill("supervisor")
    tty.sees("Second thought.")
    tty.is_in_state("idle")
    desk.stop()
    tty.sees("The service is away")
    assert not desk.client().is_running()
    desk.turn(says("Third thought."), prompt="Again.")
    tty.sees("Third thought.")
    assert [tty.text.count(text) for text in ("Think.", "First thought", "Second thought.")] == [1, 1, 1]


def test_control_passes_both_ways_in_a_turn_at_an_approval_and_across_a_restart(desk, attach, page):
    desk.env["APPROVAL_POLICY"] = "always"
    tty, gate = attach(), threading.Event()
    desk.command("/effort low")  # The session now has the terminal's variables.
    open_conversation(page, desk)
    first = writes("pear")
    first.events[:0] = [delta(content="Looking."), gate]
    desk.model.plays(first, writes("plum"), writes("quince"), says("All picked."))
    send(page, "Pick.")
    tty.chooses("t", "take control")
    expect(button(page, "Take control")).to_be_visible()
    gate.set()
    tty.chooses("y", "allow")
    tty.sees("Write: plum")
    button(page, "Take control").click()
    tty.sees("The browser controls this turn.")
    desk.kill("supervisor")
    assert desk.show().controller == "browser"
    expect(page.locator("#offline")).to_be_hidden()
    page.reload()
    button(page, "Allow").click()
    tty.sees("Write: quince")
    tty.chooses("t", "take control")
    tty.chooses("y", "allow")
    expect(page.get_by_text("All picked.")).to_be_visible()
    assert desk.wait("completed")
    assert desk.committed() == ["pear", "plum", "quince"]


def test_two_answers_racing_to_one_approval_have_one_winner(desk):
    desk.env["APPROVAL_POLICY"] = "always"
    desk.open()
    for number in range(4):
        pending, start, won = (
            desk.turn(runs(f"echo {number} >> count"), state=None).pending,
            threading.Barrier(2),
            [],
        )

        def answer(kind, allow, pending=pending, start=start, won=won):
            start.wait()
            with contextlib.suppress(Refusal):
                desk.client(kind).ask(q.AnswerApproval(allow, pending.id, session=desk.id, take_control=True))
                won.append(allow)

        with concurrent.futures.ThreadPoolExecutor() as pool:
            list(pool.map(answer, ("terminal", "browser"), (number % 2 == 0, number % 2 == 1)))
        (allowed,) = won
        assert desk.wait("completed").operations[0].state == ("succeeded" if allowed else "denied")


def test_the_display_settings_no_color_and_vi_keys_are_respected(desk, attach):
    display = {
        "ascii": True,
        "viKeys": True,
        "reasoning": True,
        "showBanner": False,
        "loaderText": "Pondering",
    }
    desk.configure(display=display | {"toolDisplay": "hidden"})
    tty = attach(NO_COLOR="1")
    gate = threading.Event()
    desk.model.plays(uses("list_dir"), says(delta(reasoning="Hmm, apples."), gate, "- One\n\n> Two\n\n---"))
    tty.types("xLook.\x1b")
    tty.enters("0x")
    tty.sees("Pondering")
    gate.set()
    tty.sees("total")
    assert desk.wait().prompt == "Look."
    assert "Hmm, apples." in tty.text
    assert "List" not in tty.text
    assert "TinyHarness" not in tty.text
    tty.enters("/verbose on")
    tty.sees("Verbose: on.")
    tty.enters("Again.")
    tty.sees('"README.md"')
    assert tty.raw.isascii()
    assert not COLOUR.search(tty.raw)


def test_a_dumb_terminal_gets_whole_lines_and_no_escape(desk, terminal):
    desk.env["APPROVAL_POLICY"] = "always"
    desk.open().model.plays(writes("pear"), says("**Picked.**"))
    tty = terminal("attach", desk.id, TERM="dumb")
    tty.enters("Pick.")
    tty.sees("[y] allow")
    tty.enters("y")
    tty.sees("Committed")
    tty.types(CTRL_D)
    assert tty.exits() == 0
    assert b"\x1b" not in tty.raw
    assert "\nPicked.\n" in tty.text


def test_a_script_can_be_piped_in_and_a_closed_pipe_only_detaches(desk):
    desk.open().model.plays(says("An answer."))
    done = desk.cli("attach", desk.id, stdin="\ufeffOne.\r\n\r\n/goal Apples\r\nTwo.\r\n")
    assert (done.returncode, done.stdout.count("An answer."), prompts(desk, 2)) == (0, 2, ["One.", "Two."])
    assert "Goal: Apples" in done.stdout
    turn = desk.begin(hangs())
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([EXECUTABLE, "attach", desk.id], env=desk.env, **pipes) as client:
        client.stdout.close()
        assert (client.wait(60), client.stderr.read()) == (0, b"")
    assert desk.ask(q.ShowTurn(desk.id, turn.id)).turn.state in ("queued", "running")


def test_with_no_argument_it_offers_this_projects_sessions(desk, terminal):
    first = desk.open().session
    desk.turn(says("Plums are pruned."), prompt="Prune the plums")
    desk.open().turn(prompt="Water the quince")
    desk.cwd = desk.repo
    tty = terminal("attach")
    tty.sees("Which session")
    tty.enters("2")
    tty.sees("Plums are pruned.")
    assert first.id in tty.text
    tty.is_in_state("idle").types(CTRL_C)
    assert tty.exits() == 0
