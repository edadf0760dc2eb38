"""Against real Ollama and llama.cpp, on each API that they serve. docs/testing.md says how to start them."""

import hashlib
import os
from pathlib import Path

import pytest

from protocol import requests as q

pytestmark = pytest.mark.timeout(900)

SERVERS = [
    *(
        pytest.param(("llamacpp", api), marks=pytest.mark.real_llamacpp, id=f"llamacpp-{api}")
        for api in ("chat", "responses", "messages")
    ),
    *(
        pytest.param(("ollama", api), marks=pytest.mark.real_ollama, id=f"ollama-{api}")
        for api in ("ollama", "chat", "responses", "messages")
    ),
]


@pytest.fixture(params=SERVERS)
def desk(plain_desk, request):
    desk, (backend, api) = plain_desk, request.param
    desk.forget_settings()
    desk.env[f"{backend.upper()}_BASE_URL"] = os.environ[f"TINYHARNESS_REAL_{backend.upper()}_URL"]
    # Ollama's other APIs override the Modelfile's temperature.
    model = {"api": api, "options": {"temperature": 0}, "maxTokens": 200}
    desk.configure(
        backend=backend,
        modelOverride="smollm2",
        models={"smollm2": model},
        approvalPolicy="never",
        maxSteps=4,
    )
    desk.git("clone", "-q", str(Path(__file__).parents[3]), str(desk.repo), cwd=desk.root)
    return desk.open()


def test_a_prompt_leads_to_an_edit_and_a_commit(desk):
    turn = desk.turn(prompt="Create hello.txt containing hello")

    assert turn.commit, turn.answer
    assert desk.git("show", f"{turn.commit}:hello.txt") == "hello"
    assert turn.answer
    assert not turn.usage.estimated
    desk.assert_sound()


def test_a_prompt_that_cannot_fit_is_refused_though_our_estimate_is_low(desk):
    # Each digit is a token, so this is over three times what we estimate, and more than either window.
    digits = "".join(str(int(hashlib.sha256(bytes([n])).hexdigest(), 16)) for n in range(110))
    turn = desk.turn(prompt=f"Say OK. {digits}", state="failed")
    assert "does not fit" in turn.reason


def test_a_conversation_that_outgrows_the_window_is_compacted(desk):
    desk.turn(prompt="Create hello.txt containing hello")
    limit = desk.ask(q.GetContext(desk.id)).limit
    notices = []
    for fruit in ("pear", "plum", "fig"):
        filler = f"The {fruit} tree grows by the old stone wall. " * (limit // 36)
        turn = desk.turn(prompt=f"{filler}\nCreate {fruit}.txt containing {fruit}", state=None)
        assert turn.state != "failed", turn.reason
        notices += [aside.text for aside in turn.asides]
    assert any("earlier steps" in notice for notice in notices)
