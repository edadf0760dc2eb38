"""The forms of a command that its own test does not reach, and SmallHarness's other names for them."""

from pathlib import Path

from protocol import requests as q
from tests.support.desk import put, refused
from tests.support.model import runs, says, writes

SAME = {
    "/path": ["/path status"],
    "/checkpoints": ["/checkpoints on", "/checkpoints status"],
    "/mode": ["/mode status"],
    "/fusion": ["/fusion status"],
    "/route": ["/route status"],
    "/route template": ["/route config"],
    "/auth": ["/auth list", "/auth status"],
    "/logout": ["/logout chatgpt", "/logout codex", "/logout openai-codex"],
    "/doctor models": ["/doctor capabilities"],
    "/scorecard": ["/scorecard daily", "/scorecard show"],
    "/scorecard prs": ["/scorecard list"],
    "/fable": ["/fable current", "/fable show", "/fable usage"],
    "/exit": ["/quit"],
}


def test_another_name_has_the_same_result(desk):
    desk.open()
    for line, others in SAME.items():
        for other in others:
            assert desk.do(q.RunCommand, other) == desk.do(q.RunCommand, line), other
    for name in ("capabilities", "autotune", "recommend"):
        assert desk.command(f"/{name}") == f"That is now /doctor {name}."


def test_each_switch_goes_both_ways_and_says_how_it_stands(desk):
    desk.open()
    for name in ("memory", "reasoning", "verbose", "trace"):
        for word in ("off", "on", "off"):
            desk.command(f"/{name} {word}")
            assert desk.command(f"/{name} status").endswith(f": {word}."), name


def test_all_notes_and_all_approvals_go_at_once_and_the_index_catches_up(desk):
    desk.env["APPROVAL_POLICY"] = "always"
    desk.open({"crates.py": "def crates(): pass\n"})
    desk.command("/remember Pears ripen off the tree.")
    desk.turn(runs("touch pear"), state="awaiting_approval")
    desk.allow("completed", scope="call")
    assert "Pears ripen" in desk.command("/remember")
    assert "touch pear" in desk.command("/approvals")
    desk.command("/forget all")
    assert "Pears ripen" not in desk.command("/remember")
    assert "Nothing is allowed" in desk.command("/approvals revoke all")
    for count, word in enumerate(("refresh", "changed"), 2):
        put(desk.work / f"{word}.py", "def more(): pass\n")
        assert f"with {count} definitions" in desk.command(f"/index {word}")


def test_redo_can_skip_a_conflict_and_update_can_hand_one_to_the_agent(desk):
    desk.open().turn(writes("pear"), writes("README.md", "Ours.\n"))
    desk.command("/undo")
    mine = put(desk.work / "pear", "Mine.")
    with refused("conflict"):
        desk.command("/redo")
    desk.command("/redo --skip-conflicts")
    assert (mine.read_text(), (desk.work / "README.md").read_text()) == ("Mine.", "Ours.\n")

    mine.unlink()
    desk.commit_files({"README.md": "Theirs.\n"})
    desk.model.first(runs("echo Both. > README.md"), says("Resolved."))
    desk.command("/update --resolve")
    desk.wait("completed")
    assert desk.git("show", f"{desk.branch}:README.md") == "Both."


def test_the_latest_session_is_resumed_and_reports_are_saved(desk):
    other = desk.open().id
    assert desk.open().do(q.RunCommand, "/resume latest").session == other
    desk.turn(writes("pear"), says("Picked."))
    exported = desk.command("/export markdown").removeprefix("Exported to ").removesuffix(".")
    assert "## Assistant\n\nPicked." in Path(exported).read_text()
    assert "A message for it" in desk.flow("/ship preview")
    with refused("nothing_pending"):
        desk.command("/ship checks")
    for line, text in (("/shipcheck save", "Against trunk"), ("/handoff save --cloud", "Commit Message")):
        assert text in Path(desk.flow(line).rpartition("Saved as `")[2][:-2]).read_text()
