import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocol.terminal_output import Screen, as_left_on_a_screen
from supervisor.processes.log import Log
from worker.sandbox.output import Output

CASES = {
    "\x1b[1;31mFAILED\x1b[0m pears\n": "FAILED pears\n",
    "10%\r50%\r100%\ndone\n": "100%\ndone\n",
    "a long line\rshort\n": "shortg line\n",
    "a long line\r\x1b[Kshort\n": "short\n",
    "a long line\x1b[2K\x1b[1Gshort": "short",
    "at \x1b710%\x1b820%\n": "at 20%\n",
    "one\r\ntwo\r\n": "one\ntwo\n",
    "a: 1\nb: 1\n\x1b[2A\x1b[Ka: 2\n\x1b[Kb: 2\n": "a: 2\nb: 2\n",
    "kept\nold\nold\n\x1b[2F\x1b[Jnew\n": "kept\nnew\n",
    "spin -\b\\\b|\bok": "spin ok",
    "\x1b]8;;http://example.invalid\x1b\\link\x1b]8;;\x07\x1b[?25l\x1b(B\n": "link\n",
    "built\n\x1b[2J\x1b[H\x1bcready\n": "built\nready\n",
    "\tpoire é 梨\n\n": "\tpoire é 梨\n\n",
}


@pytest.mark.parametrize(("written", "left"), CASES.items())
def test_output_is_what_a_terminal_would_show(written, left):
    assert as_left_on_a_screen(written) == left


@pytest.mark.parametrize(("written", "left"), CASES.items())
def test_it_does_not_matter_where_output_is_cut(written, left):
    screen = Screen()
    assert "".join(screen.feed(bytes([byte])) for byte in written.encode()) + screen.rest == left


@given(st.lists(st.sampled_from([*"ab\n\r\b[];0299AKJGCé", "\x1b", "\x1b["])).map("".join))
def test_no_escape_is_left_in_any_output(written):
    assert set(as_left_on_a_screen(written)).isdisjoint("\x1b\r\b")


def test_redraws_do_not_use_up_the_room_for_output(tmp_path):
    output = Output(str(tmp_path))
    output.add(b"first\n" + b"".join(b"\r\x1b[Kfetching %d" % n for n in range(10_000)) + b"\nlast\n")
    output.close()
    assert (output.text(), output.truncated) == ("first\nfetching 9999\nlast\n", False)


@pytest.mark.parametrize("offset", range(3))
def test_a_cut_falls_between_characters(tmp_path, offset):
    output = Output(str(tmp_path))
    output.add(("x" * offset + "梨" * 40_000 + "x" * offset).encode())
    output.close()
    assert (output.truncated, "\ufffd" in output.text()) == (True, False)


def test_a_log_gives_each_line_once_and_again_if_it_changes():
    log = Log()
    reads = []
    for data in (b"one\n10%", b"", b"\r99%", b"\ntwo\n", b"three\n" * 300, b"four\n"):
        log.add(data)
        reads.append(log.unread)
        log.mark_as_read()
    assert reads == ["one\n10%", "", "99%", "two\n", "three\n" * 300, "four\n"]
