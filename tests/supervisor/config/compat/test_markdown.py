import json

import pytest

from protocol import requests as q
from protocol.errors import Refusal
from supervisor.agent.model import prompts
from supervisor.config.compat.opencode.sources import front_matter
from supervisor.config.compat.templates import expand
from tests.support.desk import put, refused
from tests.support.model import assert_well_formed, call, runs, says, uses, writes

HEAD = "---\ndescription: Use when: it rains\nsteps: 3\n---\nBody.\n"


@pytest.mark.parametrize(
    ("template", "arguments", "prompt"),
    [
        ("Review $ARGUMENTS closely.", "the $1 parser", "Review the $1 parser closely."),
        ("$2 in $1, $3", 'src "a \\"b\\"" c it\'s d', 'a "b" in src, c it\'s d'),
        ("$1|$2|", "one", "one||"),
        ("No blank.", "more words", "No blank.\n\nmore words"),
    ],
)
def test_arguments_fill_a_template(template, arguments, prompt):
    assert expand(template, arguments).prompt == prompt


@pytest.mark.parametrize("saved", [HEAD, f"\n\n{HEAD}\n\n", HEAD.replace("---\n", "--- \n")])
def test_front_matter_is_read_as_people_write_it(tmp_path, saved):
    assert front_matter(tmp_path, saved) == ({"description": "Use when: it rains", "steps": 3}, "Body.")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("---\na: 1\n  b: [\n---\nBody.", "line 3: the front matter is not valid YAML"),
        ("---\na: 1\nBody.", "line 1: the front matter has no closing"),
        ("---\na: &a [1]\nb: [*a, *a]\n---\n", "has an alias"),
    ],
)
def test_bad_front_matter_is_named(tmp_path, text, said):
    with pytest.raises(Refusal, match=said):
        front_matter(tmp_path, text)


def test_a_commands_insertions_are_confined_operations_and_its_arguments_stay_text(desk):
    head = "\ufeff---\r\ndescription: Look\r\nmodel: openai/understudy\r\n---\r\n"
    template = head + "!`echo got $ARGUMENTS; touch ../../escaped` @README.md, @src and @/etc/passwd"
    desk.commit_files(
        {".opencode/commands/Deep/look_1.md": template, "README.md": "Apples.\n", "src/a.py": ""}
    )
    desk.open()
    with refused("bad_config") as caught:
        desk.command("/deep:look_1 x")
    assert "trusted first" in caught.value.message
    assert desk.show().turns == []
    desk.json("trust", desk.repo)
    put(desk.home.config / "commands/echo.md", "!`echo got $1 and $2`")
    desk.command("/echo a `touch b`; !`touch c`")
    assert desk.wait("completed").commit is None
    assert desk.results()[0]["output"].strip() == "got a and `touch b`; !`touch c`"
    desk.command("/deep:look_1 pears")
    turn = desk.wait("completed")
    assert [(operation.tool, operation.state) for operation in turn.operations] == [
        ("shell", "denied"),
        ("file_read", "succeeded"),
        ("list_dir", "succeeded"),
    ]
    assert turn.route.model == "understudy"
    assert "Apples." in desk.model.latest()
    assert "root:" not in desk.model.heard()
    assert_well_formed(desk.model.requests[-1])
    assert [
        (completion.text, completion.description) for completion in desk.ask(q.Complete("/deep", desk.id))
    ] == [("/deep:look_1", "Look")]


def test_a_file_can_take_the_name_of_a_task_but_not_of_a_control(desk):
    desk.open(
        {f".opencode/command/{name}.md": f"Mine: {name}." for name in ("test", "undo")}
        | {".opencode/command/torn.md": "---\na"}
    )
    with refused("nothing_to_undo"):
        desk.command("/undo")
    assert desk.command("/builtin:test") == "No test framework was found."
    for line in ("/test", "/my:undo", "/init Mention pears."):
        desk.command(line)
        desk.wait("completed")
    said = [turn.prompt for turn in desk.show().turns]
    assert said[:2] == ["Mine: test.", "Mine: undo."]
    assert "AGENTS.md" in said[2]
    assert said[2].endswith("pears.")
    with refused("bad_config") as caught:
        desk.command("/torn")
    assert "torn.md, line 1" in caught.value.message
    assert "/my:undo" in desk.command("/help")


def test_the_plan_agent_edits_nothing_and_build_does_again(desk):
    desk.open().command("/agent Plan")
    turn = desk.turn(writes("a"), runs("ls"), runs("touch b"), state="awaiting_approval")
    assert [operation.state for operation in turn.operations] == ["failed", "succeeded", "awaiting_approval"]
    assert "You are planning" in desk.model.latest()
    assert turn.agent == "plan"
    desk.deny()
    with refused("bad_config"):
        desk.command("/agent nobody")
    desk.command("/agent build")
    assert desk.turn(writes("a")).commit
    assert "You are planning" not in desk.model.requests[-1]["messages"][0]["content"]


def test_a_markdown_agent_leads_a_turn_or_helps_with_a_task_under_its_own_rules(desk):
    head = "---\ndescription: Counts pips\nmodel: openai/understudy\n"
    text = head + "permission:\n  read:\n    '*.md': deny\n---\nYou count pips."
    file = put(desk.home.config / "agents/counter.md", text)
    turn = desk.open().turn(uses("file_read", path="README.md"), agent="counter")
    assert (turn.route.model, turn.operations[0].state) == (
        "understudy",
        "denied",
    )
    assert "You count pips." in desk.model.latest()

    desk.model.first(
        uses("task", task="Count.", agent="counter"),
        uses("file_read", path="README.md"),
        says("Five."),
        says("Five pips."),
    )
    turn = desk.turn()
    lead, helper = (request["messages"][0]["content"] for request in desk.model.requests[-4:-2])
    assert "- counter: Counts pips" in lead
    assert helper == f"{prompts.SUBAGENT}\n\nYou count pips."
    assert [operation.state for operation in turn.operations] == ["succeeded", "denied"]

    put(file, text.replace("deny", "denny"))
    with refused("bad_config"):
        desk.begin(agent="counter")
    desk.turn()
    assert "Counts pips" not in desk.model.requests[-1]["messages"][0]["content"]


def test_a_skill_is_listed_by_its_description_and_loaded_only_on_demand(desk):
    desk.open().turn()
    assert '"skill"' not in json.dumps(desk.model.requests[-1]["tools"])
    for folder, name in (
        (desk.home.config / "skills", "graft"),
        (desk.repo / ".claude/skills", "inner-circle"),
    ):
        put(
            folder / name / "SKILL.md",
            f"---\nname: {name}\ndescription: How to {name}\n---\nCut at an angle.",
        )
    put(desk.home.config / "skills/graft/notes/knife.md", "Keep it sharp.")
    put(desk.home.auth_file, '{"keys": {"a": "mine"}}')
    put(desk.repo / "opencode.json", '{"permission": {"skill": {"inner-*": "deny"}}}')
    files = ("SKILL.md", "notes/knife.md", "../../auth.json")
    desk.turn(
        says(
            *(call("skill", n, skill="graft", file=file) for n, file in enumerate(files)),
            call("skill", 3, skill="inner-circle"),
        )
    )
    system = desk.model.requests[-1]["messages"][0]["content"]
    assert "- graft: How to graft" in system
    assert "inner-circle" not in system
    assert "angle" not in system
    whole, part, outside, denied = desk.results()
    assert whole.pop("folder") == part.pop("folder")
    assert (whole, part) == (
        {"content": "Cut at an angle.", "files": ["notes/knife.md"]},
        {"content": "Keep it sharp."},
    )
    assert "no file" in outside["error"]
    assert "deny" in denied["error"]
