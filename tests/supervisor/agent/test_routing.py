import base64

import pytest

from protocol import requests as q
from protocol.conversation import Image
from supervisor.setup import tier_guess
from tests.support.desk import KEY
from tests.support.model import Model, assert_well_formed, edits, fails, hangs, says, writes

TIERS = {tier: {"backend": "openai", "model": tier} for tier in ("low", "medium", "high")}
EASY, HARD = "Fix the typo in README.md", "Find the deadlock in the scheduler, and redesign its locking."
PICTURE = Image("image/png", base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(30)).decode())


def routed(desk, system=None, **settings):
    desk.env.pop("AGENT_MODEL", None)
    whole = {"enabled": True, "coders": TIERS, **(system or {})}
    desk.configure(modelSystem=whole, provider={"maxRetries": 0}, **settings)
    return desk.open()


def asked(desk):
    return [request["model"] for request in desk.model.requests]


def test_a_hard_prompt_gets_the_high_tier_with_its_effort_and_a_reason(desk):
    routed(desk, {"coders": TIERS | {"high": TIERS["high"] | {"effort": "high"}}})
    turn = desk.turn(prompt=HARD)
    assert (turn.route.tier, turn.effort, [other.tier for other in turn.route.alternatives]) == (
        "high",
        "high",
        ["low", "medium"],
    )
    assert "“deadlock”" in turn.route.reason
    assert turn.route.reason in turn.asides[0].text
    assert desk.model.requests[-1]["reasoning_effort"] == "high"


def test_a_follow_up_keeps_its_tier_unless_it_complains(desk):
    routed(desk).turn(prompt=HARD)
    assert "follows on" in desk.turn(prompt="yes, do it").route.reason
    desk.turn(prompt=EASY)
    assert "did not mend it" in desk.turn(prompt="That didn't work").route.reason
    assert asked(desk) == ["high", "high", "low", "medium"]


def test_an_explicit_choice_of_model_wins_over_routing(desk):
    assert routed(desk).turn(prompt=HARD, model="openai/once").route.reason == "you chose it"
    desk.command("/route pin low")
    desk.turn(prompt=HARD)
    assert desk.command("/route auto") == "Each turn is routed."
    desk.turn(prompt=HARD)
    desk.env["AGENT_MODEL"] = "mine"
    desk.turn(prompt=HARD)
    assert asked(desk) == ["once", "low", "high", "mine"]


def test_route_counts_each_tiers_routed_turns_and_not_the_users_own_choices(desk):
    routed(desk)
    for prompt in (HARD, "yes, do it", EASY, "That didn't work"):
        desk.turn(prompt=prompt)
    desk.turn(prompt=HARD, model="openai/once")
    desk.command("/route pin low")
    desk.turn(prompt=HARD)
    desk.command("/route auto")
    desk.turn(prompt=HARD)
    desk.env["AGENT_MODEL"] = "mine"
    desk.turn(prompt=HARD)
    rows = {row[0]: row[2:] for row in desk.json("command", desk.id, "/route")["table"]["rows"]}
    assert rows["coders.low"] == ["1", "$0.0000", "1 completed, 1 escalated"]
    assert rows["coders.high"][0] == "3"


def test_the_selector_decides_and_is_counted_and_a_useless_one_is_passed_over(desk):
    routed(desk, {"selector": {"backend": "openai", "model": "picker"}})
    desk.model.queries = [
        says('Sure: {"complexity": "High", "reason": "It is subtle."}'),
        fails(500, "Down."),
    ]
    turn = desk.turn(prompt=EASY)
    assert (turn.route.reason, turn.usage.input_tokens) == ("the selector chose it: It is subtle", 140)
    assert "gave no usable answer" in desk.turn(prompt=EASY).route.reason
    assert asked(desk) == ["high", "low"]
    assert desk.model.side_requests[0]["model"] == "picker"


def test_a_model_that_cannot_take_the_images_or_the_context_is_not_chosen(desk):
    routed(desk, models={"low": {"contextTokens": 4000}, "medium": {"images": False}})
    assert (
        "not low, since the conversation does not fit"
        in desk.turn(prompt=f"{EASY} ```{'x' * 20_000}```").route.reason
    )
    assert (
        "not medium, since it takes no images"
        in desk.open().turn(prompt=EASY, images=(PICTURE,)).route.reason
    )
    desk.open().model.first(fails(400, "This model has no vision."))
    assert desk.turn(prompt=HARD, images=(PICTURE,)).route.tier == "low"
    assert asked(desk) == ["medium", "high", "high", "low"]
    assert "image/png" in desk.model.latest()
    desk.model.first(fails(400, "This model has no vision."))
    assert "No tier can take this prompt" in desk.turn(prompt=HARD, images=(PICTURE,), state="failed").reason


def test_failure_escalates_and_an_outage_falls_back_between_steps_and_a_crash_forgets_neither(desk):
    routed(desk)
    misses = [edits("README.md", f"Missing {n}", "x") for n in range(3)]
    desk.model.first(*misses, fails(503, "Down."), hangs())
    desk.begin(prompt=EASY)
    desk.await_text("Thinking")
    desk.kill("supervisor")
    turn = desk.wait("completed")
    assert asked(desk) == ["low", "low", "low", "medium", "high", "high"]
    assert [note.text for note in turn.asides[1:]] == [
        "Now on medium (medium): 3 steps in a row failed on low.",
        "Now on high (high): medium does not answer.",
    ]
    assert_well_formed(desk.model.requests[-1])
    desk.model.first(*[fails(503, "All down.")] * 3)
    assert "All down" in desk.turn(prompt=HARD, state="failed").reason
    assert asked(desk)[6:] == [
        "high",
        "medium",
        "low",
    ]
    desk.assert_sound()


def test_nothing_moves_from_a_local_model_to_the_cloud_until_that_is_allowed(desk, request):
    request.addfinalizer((local := Model()).close)
    desk.env["OLLAMA_BASE_URL"] = local.url
    system = {"coders": TIERS | {"low": {"backend": "ollama", "model": "here"}}, "selector": TIERS["low"]}
    routed(desk, system)
    assert "allowCloud is off" in desk.turn(writes("a"), prompt=HARD).route.reason
    local.first(fails(503, "Down."))
    desk.turn(prompt=HARD, state="failed")
    desk.command("/compact")
    desk.wait()
    desk.configure(modelSystem={"enabled": True, "coders": TIERS})
    assert desk.turn(prompt=HARD).route.model == "here"
    assert desk.model.keys == []
    assert KEY not in local.keys

    routed(desk, system | {"allowCloud": True, "selector": None})
    local.first(fails(503, "Down."))
    assert desk.turn(prompt=EASY).route.model == "medium"
    assert set(desk.model.keys) == {KEY}


@pytest.mark.parametrize(
    ("models", "chosen", "tiers"),
    [
        (
            "qwen3:4b qwen3:14b qwen3:32b llama3:70b nomic-embed-text",
            "qwen3:14b",
            "qwen3:4b qwen3:14b qwen3:32b",
        ),
        (
            "claude-haiku-4 claude-sonnet-4 claude-opus-3 claude-opus-4",
            "claude-sonnet-4",
            "claude-haiku-4 claude-sonnet-4 claude-opus-4",
        ),
        ("gemini-2-pro gemini-2-flash tts-1", "gemini-2-pro", "gemini-2-flash gemini-2-pro gemini-2-pro"),
        ("one other", "one", ""),
    ],
)
def test_tiers_are_proposed_from_the_names(models, chosen, tiers):
    assert list(tier_guess.propose(models.split(), chosen).values()) == tiers.split()


def test_set_up_offers_the_tiers(desk):
    desk.model.listing = [{"id": "small"}, {"id": "scripted"}, {"id": "large"}]
    desk.env.pop("AGENT_MODEL")
    _, queries = desk.open().answering("/setup", "openai", "scripted", "yes", "never")
    assert "small, scripted, large" in queries[2].query.text
    assert desk.ask(q.GetSettings(desk.id)).routed
    assert desk.turn(prompt=HARD).route.model == "large"
    desk.ask(q.SaveSetup("openai", desk.model.url, "scripted", "never"))
    assert desk.ask(q.GetSettings(desk.id)).routed
    desk.ask(q.SaveSetup("openai", desk.model.url, "another", "never"))
    assert desk.ask(q.GetSettings(desk.id)).model == "another"


def test_a_model_that_is_picked_while_routing_stays_on_the_server_that_listed_it(desk):
    del desk.env["BACKEND"]
    routed(desk).command("/model understudy")
    settings = desk.ask(q.GetSettings(desk.id))
    assert (settings.backend, settings.model) == ("openai", "understudy")
