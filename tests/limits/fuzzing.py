"""What the fuzz tests share.

For a long run, pass `-k fuzz --fuzz-examples 2000 --hypothesis-seed 1 --timeout 0`.
"""

import contextlib
import copy
import functools
import json
import signal
import sys
import tempfile
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from protocol.errors import Refusal
from protocol.tools.outcome import ToolError
from supervisor.base.redaction import Redactor

SECONDS = 10
ODD = [
    "\n",
    "\r\n",
    "\r",
    " ",
    "\t",
    "\0",
    "a",
    "é",
    "İ",
    "²",
    "٣",
    "\u2028",
    "\ufeff",
    "😀",
    "0",
    "9" * 5000,
]


def fuzz(*strategies, share=1):
    profile = settings.get_profile("fuzz")
    chosen = settings(profile, max_examples=max(profile.max_examples // share, 1))
    return lambda test: chosen(given(*strategies)(_bounded(test)))


def _bounded(test):
    """Fails an example that hangs. Only processor time counts, so a busy machine fails none."""

    def give_up(*_):
        pytest.fail(f"One example took over {SECONDS} seconds.")

    @functools.wraps(test)
    def run(*arguments, **named):
        earlier = signal.signal(signal.SIGVTALRM, give_up)
        signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS)
        raised = sys.getrecursionlimit()
        sys.setrecursionlimit(1000)  # Hypothesis raises it, which would hide a walk that goes too deep.
        try:
            test(*arguments, **named)
        finally:
            sys.setrecursionlimit(raised)
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, earlier)

    return run


def texts(words, *phrases):
    return st.lists(st.sampled_from([*words.split(), *phrases, *ODD]), max_size=16).map("".join)


_VALUES = [None, True, 0, -1, 1.5, 2**64, 1e308, "", "a", "\0", "nan", [], [[]], [None], {}, {"a": {}}]
anything = st.sampled_from(_VALUES)


_WORDS = [
    *ODD,
    *[
        "*",
        "/",
        ".",
        "..",
        "~",
        "~a",
        "#",
        ":",
        "[",
        "]",
        "{",
        '"',
        "\\",
        "//",
        "/*",
        "-",
        "a/b",
        "http://[",
        "{env:A}",
        "{file:a}",
    ],
    "\ud800",
]
_NUMBERS = [float("nan"), float("inf"), 10**400, -(2**63) - 1, 1e-320, False]
DEEP = "(a deep value)"
"""Stands for nested lists until the text is written, since Hypothesis could not print them."""


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _places(value[key])


@st.composite
def near(draw, *valid):
    """One of these values with up to three mistakes. More would seldom get past the first check."""
    # Hypothesis's own choices favour the first few places, and these must reach all alike.
    choose = draw(st.randoms(use_true_random=True)).choice
    whole = json.loads(json.dumps(choose(valid)))
    for _ in range(choose([1, 1, 2, 3])):
        if not (places := list(_places(whole))):
            break
        parent, key = choose(places)
        value, word = parent[key], choose(_WORDS)
        match choose(["change", "change", "change", "replace", "replace", "remove", "rename", "borrow"]):
            case "change" if isinstance(value, str):
                parent[key] = choose([value + word, word + value, word])
            case "change" if isinstance(value, int | float | None):
                parent[key] = choose(_NUMBERS)
            case "remove":
                del parent[key]
            case "rename" if isinstance(parent, dict):
                parent[choose([key.upper(), key + word, word])] = parent.pop(key)
            case "rename":
                parent.insert(key, copy.deepcopy(value))
            case "borrow":
                other, its_key = choose(places)
                parent[key] = copy.deepcopy(other[its_key])
            case _:
                parent[key] = copy.deepcopy(choose([*_VALUES, word, DEEP]))
    return whole


def as_text(value, **options):
    return json.dumps(value, **options).replace(json.dumps(DEEP), "[" * 600 + "]" * 600)


@contextlib.contextmanager
def or_a_clear_error(naming=""):
    try:
        yield
    except (Refusal, ToolError) as error:
        message = str(error)
    else:
        return
    assert message.strip()
    assert naming in message
    assert msgspec.json.encode(message)


def assert_can_be_stored(value, kind=None):
    """Redacts, writes and reads a value, as a journal does."""
    stored = msgspec.json.encode(Redactor().data(msgspec.to_builtins(value)))
    msgspec.json.decode(stored, type=kind or type(value))


@contextlib.contextmanager
def folder_with(files):
    """A fixture's folder would be shared by all of a test's examples."""
    with tempfile.TemporaryDirectory() as name:
        root = Path(name).resolve()
        for path, text in files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(text.encode(errors="surrogatepass"))
        yield root
