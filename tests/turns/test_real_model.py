"""Against a real llama.cpp server. docs/testing.md says how to start one."""

import os
from pathlib import Path

import pytest

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(600)]


@pytest.mark.parametrize("backend", ["llamacpp", "through-responses"])
def test_a_real_model_streams_an_answer_and_its_tool_call_becomes_a_commit(plain_desk, backend):
    desk, url = plain_desk, os.environ["TINYHARNESS_REAL_MODEL_URL"]
    desk.forget_settings()
    desk.env |= {"BACKEND": backend, "LLAMACPP_BASE_URL": url}
    provider = {"baseUrl": url, "api": "responses", "model": "smollm2-360m", "local": True}
    desk.configure(providers={"through-responses": provider}, approvalPolicy="never", maxSteps=4)
    desk.git("clone", "-q", str(Path(__file__).parents[2]), str(desk.repo), cwd=desk.root)

    turn = desk.open().turn(prompt="Create hello.txt containing hello")

    assert turn.commit, turn.answer
    assert desk.git("show", f"{turn.commit}:hello.txt") == "hello"
    assert turn.answer and not turn.usage.estimated
    assert any(entry.record.__struct_config__.tag == "text_streamed" for entry in desk.entries())
    desk.assert_sound()
