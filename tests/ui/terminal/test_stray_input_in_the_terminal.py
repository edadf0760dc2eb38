"""Typing that was meant for something else answers no question in the terminal or on the command line."""

import json
import re
import shlex
import threading

import pytest

from protocol import requests as q
from tests.support.desk import eventually
from tests.support.model import runs, says, uses, writes

IGNORED = "It answers nothing."


@pytest.fixture(params=["xterm-256color", "dumb"])
def attach(desk, terminal, request):
    """Each test runs on the full screen and in plain mode."""
    desk.env["APPROVAL_POLICY"] = "always"

    def attach(**options):
        tty = terminal("attach", desk.id, TERM=request.param, **options)
        tty.sees("Ctrl-D detaches.")
        return tty if request.param == "dumb" else tty.is_in_state("idle")

    return attach


def after(gate, call):
    call.events.insert(0, gate)
    return call


def steers(desk):
    return [aside.text for aside in desk.show().turns[-1].asides if aside.voice == "user"]


def test_a_sentence_that_begins_with_a_choices_letter_goes_to_the_model(desk, attach):
    desk.open().model.plays(writes("pear"))
    tty = attach()
    tty.enters("Pick.")
    tty.sees("[y] allow")
    tty.enters("you should not write that")
    assert eventually(lambda: steers(desk)) == ["you should not write that"]
    assert not (desk.work / "pear").exists()


@pytest.mark.parametrize("answer", ["y", "Yes", "allow"])
def test_a_line_that_names_a_choice_answers(desk, attach, answer):
    desk.open().model.plays(writes("pear"))
    tty = attach()
    tty.enters("Pick.")
    tty.sees("[y] allow")
    tty.enters(answer)
    tty.sees("Committed")


def test_an_answer_typed_twice_leaves_the_next_call_waiting(desk, attach):
    desk.open().model.plays(runs("touch pear"), runs("rm README.md"))
    tty = attach()
    tty.enters("Pick.")
    tty.sees("[y] allow")
    tty.enters("y\ry")
    tty.sees("Run this command? rm README.md")
    assert desk.wait().pending
    assert (desk.work / "README.md").exists()


def test_a_prompt_does_not_answer_the_install_offer(desk, attach):
    desk.open({"requirements.txt": ""})
    tty = attach()
    tty.sees("[n] no, thanks")
    tty.enters("now explain the readme")
    tty.sees("Done.")
    assert desk.wait().prompt == "now explain the readme"
    assert desk.ask(q.GetPreparation(desk.id)).offered


def test_a_yes_to_the_model_does_not_answer_an_offer_that_was_passed_over(desk, attach):
    desk.open({"agent.config.json": json.dumps({"effort": "low"})}).model.first(says("Shall I go on?"))
    tty = attach()
    tty.sees("[y] trust them")
    tty.enters("Look around.")
    tty.sees("total")
    tty.enters("y")
    tty.sees("Done.")
    assert desk.ask(q.GetSettings(desk.id)).untrusted


def test_a_yes_typed_ahead_does_not_confirm_a_command(desk, attach):
    doomed = desk.open().id
    desk.open()
    tty = attach()
    tty.enters(f"/sessions delete {doomed}\ry")
    tty.sees(IGNORED)
    assert len(desk.ask(q.ListSessions())) == 2


def test_the_start_of_a_long_call_is_on_screen_with_its_choices(desk, attach):
    desk.open().model.plays(runs("rm README.md" + "\n" * 60 + "ls"))
    tty = attach(rows=20)
    tty.enters("Pick.")
    tty.sees("[y] allow")
    assert "rm README.md ls" in "\n".join(tty.screen.display)


def test_a_y_begun_before_the_question_appeared_does_not_answer_it(desk, terminal):
    desk.env["APPROVAL_POLICY"] = "always"
    gate = threading.Event()
    desk.open().model.plays(after(gate, runs("rm README.md")))
    tty = terminal("attach", desk.id).is_in_state("idle")
    tty.enters("Pick.")
    tty.is_in_state("running").types("y")
    tty.sees("› y")
    gate.set()
    tty.sees("[y] allow")
    tty.enters("")
    tty.sees(IGNORED)
    assert desk.wait().pending


def test_a_draft_is_not_the_answer_to_a_question_that_came_later(desk, terminal):
    gate = threading.Event()
    desk.open().model.plays(after(gate, uses("question", question="Which row?")))
    tty = terminal("attach", desk.id).is_in_state("idle")
    tty.enters("Pick.")
    tty.is_in_state("running").types("Mind the")
    tty.sees("› Mind the")
    gate.set()
    tty.sees("Your answer?")
    tty.enters(" ladder.")
    assert eventually(lambda: steers(desk)) == ["Mind the ladder."]


def test_a_piped_script_answers_the_question_that_it_expects(desk):
    desk.env["APPROVAL_POLICY"] = "always"
    desk.open().model.plays(writes("pear"))
    desk.cli("attach", desk.id, stdin="Pick.\ny\n")
    assert desk.committed() == ["pear"]


def test_the_command_lines_install_offer_takes_no_bare_enter_and_nothing_typed_ahead(desk, terminal):
    desk.commit_files({"requirements.txt": ""})
    tty = terminal("new", str(desk.repo))
    tty.enters("y")
    tty.sees("[y/n]")
    tty.enters("")
    tty.sees("[y/n]", 2)
    (session,) = desk.ask(q.ListSessions())
    assert desk.ask(q.GetPreparation(session.id)).offered


def test_the_printed_approve_command_run_twice_leaves_the_next_call_waiting(desk):
    desk.env["APPROVAL_POLICY"] = "always"
    desk.open().model.plays(runs("touch pear"), runs("rm README.md"))
    printed = desk.cli("send", desk.id, "Pick.").stderr
    approve = shlex.split(re.search(r"tinyharness (approve .*?) +this once", printed)[1])
    assert [desk.cli(*approve).returncode for _ in range(2)] == [3, 1]
    assert (desk.work / "README.md").exists()
