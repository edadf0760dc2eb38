"""The remote is a real bare repository. `gh` is scripted, and the real one checks each call's flags."""

import json
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest

from protocol import requests as q
from supervisor.commands.scorecard import _overview
from supervisor.workflows.github import FIELDS, PullRequest
from supervisor.workflows.scorecard import Event, Quality
from tests.support.desk import eventually, put, refused, snapshot
from tests.support.model import says, writes
from tests.support.needs import program
from tests.support.projects import CHECKED, with_quick_tests

URL = "https://github.com/growers/orchard/pull/7"
PULL = {
    "number": 7,
    "title": "Mend f",
    "url": URL,
    "state": "OPEN",
    "isDraft": False,
    "mergeable": "MERGEABLE",
}
PULL["statusCheckRollup"] = [{"status": "COMPLETED", "conclusion": "SUCCESS"}, {"state": "PENDING"}]
GH = f"""#!{sys.executable} -IS
import json, os, sys
with open(os.environ["HOME"] + "/gh-calls", "a") as calls:
    print(json.dumps(sys.argv[1:]), file=calls)
answers = {{"create": {URL!r}, "list": json.dumps([{PULL!r}]), "view": json.dumps({PULL!r})}}
print(answers.get(sys.argv[2], ""))
sys.exit(os.path.exists(os.environ["HOME"] + "/signed-out"))
"""


@pytest.fixture
def desk(desk):
    put(desk.root / "bin/gh", GH, 0o755)
    with_quick_tests(desk).commit_files(CHECKED)
    desk.remote = desk.root / "remote.git"
    desk.git("init", "-q", "--bare", desk.remote)
    desk.git("remote", "add", "origin", "https://me:secret@github.com/growers/orchard.git")
    desk.git("remote", "set-url", "--push", "origin", desk.remote)
    return desk.open()


def shipped(desk, where=None):
    return desk.git("for-each-ref", "--format=%(objectname)", "refs/heads/ship", cwd=where)


def mend_in_two_turns(desk):
    """It leaves a file of the user's uncommitted."""
    desk.turn(writes("f", "good"), prompt="Mend f")
    desk.turn(writes("pear"))
    put(desk.work / "mine", "")


def test_ship_squashes_a_session_after_a_confirmation_and_leaves_its_branch(desk):
    mend_in_two_turns(desk)
    tip = desk.git("rev-parse", desk.branch)
    assert "Needs review" in desk.flow("/ship")
    assert "Not committed: mine" in desk.report()
    for code, line in (
        ("bad_request", "commit"),
        ("nothing_pending", "push -y"),
        ("nothing_pending", "pr -y"),
    ):
        with refused(code):
            desk.command(f"/ship {line}")
    desk.answering("/ship commit -m Mend f, --all of it", "yes")
    assert "Committed" in desk.report()
    assert shipped(desk)
    assert desk.git("rev-parse", desk.branch) == tip
    assert desk.git("show", "--format=%s %P", "--name-only", shipped(desk)).split("\n") == [
        f"Mend f, --all of it {desk.git('rev-parse', 'trunk')}",
        "",
        "f",
        "pear",
    ]


def test_ship_pushes_after_a_confirmation_and_a_later_push_only_adds(desk):
    mend_in_two_turns(desk)
    source = snapshot(desk.repo)
    desk.answering("/ship commit -m Mend f", "yes")
    desk.report()
    first = shipped(desk)
    _, (asked,) = desk.answering("/ship push", "no")
    assert first[:10] in asked.query.text
    assert "secret" not in asked.query.text
    assert shipped(desk, desk.remote) == ""
    desk.flow("/ship push --yes")
    desk.flow("/ship commit --all --no-tests -y --cloud")
    with refused("conflict"):
        desk.command("/ship pr -y")
    desk.flow("/ship push -y")
    assert desk.git("rev-parse", f"{shipped(desk, desk.remote)}^") == first
    assert snapshot(desk.repo) == source


def test_a_fix_counts_as_tests_names_the_branch_by_its_work_and_no_stale_commit_is_pushed(desk):
    desk.model.plays(writes("f", "good"))
    desk.flow("/fix --yolo")
    assert desk.flow("/shipcheck").startswith("**Ready.**")
    assert "on ship/do-what-the-script-says-" in desk.flow("/ship commit -y")
    desk.turn(writes("pear"))
    assert "have not been run since" in desk.flow("/shipcheck")
    with refused("conflict"):
        desk.command("/ship push -y")
    assert shipped(desk, desk.remote) == ""


def real_gh(home, *arguments):
    environment = {"HOME": str(home), "GH_NO_UPDATE_NOTIFIER": "1"}
    return subprocess.run([program("gh"), *arguments], env=environment, capture_output=True, text=True)


def test_ship_opens_and_follows_a_pull_request_with_flags_that_gh_knows(desk):
    desk.turn(writes("f", "good"), prompt="Mend f")
    desk.flow("/ship commit -y")
    desk.flow("/ship push -y")
    assert f"Opened {URL}" in desk.flow("/ship pr -y --base trunk --title -x Pears")
    assert "100, grade A. It counts" in desk.report()
    assert "1 success, 1 pending" in desk.command("/ship status")
    assert "pending" in desk.command("/scorecard verify 1")

    calls = list(map(json.loads, (desk.root / "user/gh-calls").read_text().splitlines()))
    assert {"--repo=growers/orchard", "--base=trunk", "--title=-x Pears", "--draft"} <= set(calls[1])
    assert len(calls) == 4
    for arguments in calls:  # With --help it reads the flags and does nothing.
        assert real_gh(desk.root, *arguments, "--help").returncode == 0, arguments


def test_the_real_gh_refuses_an_unknown_flag_even_with_help(tmp_path):
    assert real_gh(tmp_path, "pr", "create", "--nonesuch", "--help").returncode == 1


def test_the_real_gh_knows_every_field_that_we_ask_for(tmp_path):
    assert set(FIELDS.split(",")) <= set(real_gh(tmp_path, "pr", "view", "--json").stderr.split())


def test_failing_tests_a_conflict_and_being_behind_block_shipping(desk):
    assert "nothing to ship" in desk.flow("/shipcheck", "failed")
    desk.turn(writes("pear", "<<<<<<< ours\n"))
    desk.commit_files({"theirs": ""})
    report = desk.flow("/ship commit -y", "failed")
    assert all(why in report for why in ("tests fail", "behind trunk", "pear still have conflict"))
    assert not shipped(desk)
    desk.turn(writes("f", "good"), writes("pear"))
    saved = desk.flow("/shipcheck export --tests", "failed").rpartition("Saved as `")[2][:-2]
    assert "Tests: exit code 0" in Path(saved).read_text()
    assert "Committed" in desk.flow("/ship commit -y --allow-behind --no-tests")
    desk.model.queries = [says("## Commit Message\nMend f")]
    desk.flow(f"/handoff export {desk.root}/notes.md --cloud")
    assert "+good" in desk.model.side_requests[-1]["messages"][1]["content"]
    assert all(part in (desk.root / "notes.md").read_text() for part in ("Mend f", "## X Post", "## Testing"))


def test_uncommitted_conflict_markers_block_shipping_whatever_the_files_name(desk):
    names = ["a pear", 'a "poire" \\ été']
    desk.turn(*(writes(name, "ours\n") for name in names))
    desk.do(q.Merge)
    for name in names:
        put(desk.work / name, "<<<<<<< ours\n")
    report = desk.flow("/ship commit --all --no-tests -y", "failed")
    assert f"{', '.join(sorted(names))} still have conflict markers." in report
    assert not shipped(desk)


def test_a_push_that_was_cut_off_is_not_repeated_and_a_refused_one_says_why(desk):
    desk.turn(writes("f", "good"))
    desk.flow("/ship commit -y --no-tests")
    hook = desk.hook("pre-push", f"echo once >> {desk.root}/pushes; exec sleep 619")
    with desk.in_background("command", desk.id, "/ship push -y"):
        eventually((desk.root / "pushes").exists)
        desk.kill("supervisor")
    assert "may or may not have reached" in desk.report("failed")
    assert desk.show().state == "needs_attention"
    assert (desk.root / "pushes").read_text() == "once\n"
    put(hook, "#!/bin/sh\necho Not on a Friday >&2; exit 1\n")
    assert "Not on a Friday" in desk.flow("/ship push -y", "failed")
    assert desk.show().state == "idle"
    hook.unlink()
    desk.flow("/ship push -y")
    put(desk.root / "user/signed-out", "")
    assert "gh pr create --repo=growers/orchard" in desk.flow("/ship pr -y", "failed")
    assert "does not count" in desk.report("failed")


def with_a_torn_ledger(desk):
    desk.configure(scorecard={"folder": str(desk.root / "ledger")})
    return put(
        desk.root / "ledger/events.jsonl",
        '\ufeff{"kind": "turn", "timestamp": "2026"}\r\n\r\n{"kind": "pr", "time',
    )


def test_closing_a_unit_moves_its_turns_to_the_scorecard(desk):
    with_a_torn_ledger(desk)
    with refused("bad_request"):
        desk.command("/scorecard close Nothing")
    for _ in range(3):
        desk.turn(writes("f", "good"))
    assert desk.ask(q.GetSettings(desk.id)).reminders == ["3 turns not on the /scorecard"]
    assert "turns 3" in desk.command("/scorecard current")
    assert "85, grade B. It counts" in desk.flow(f"/scorecard close Mend f --url {URL} --tests")
    assert "turns 0" in desk.command("/scorecard current")
    assert desk.do(q.RunCommand, "/scorecard prs").table.rows[0][2:] == ["B", "Mend f", URL]
    desk.command("/scorecard verify --all")
    details = desk.command("/scorecard pr 1")
    assert "Not opened through gh: -15" in details
    assert ": pending." in details
    assert "Counted: 1 (100%)" in desk.command("/scorecard")


def test_a_torn_ledger_is_diagnosed_exported_and_backed_up_on_reset(desk):
    ledger = with_a_torn_ledger(desk)
    desk.turn(writes("f", "good"))
    desk.flow(f"/scorecard close Mend f --url {URL} --tests")
    desk.command("/scorecard verify --all")
    assert desk.command("/scorecard doctor").endswith(f"skipped: {ledger}:3.")
    desk.command(f"/scorecard export {desk.root}/copy")
    desk.command("/scorecard reset --yes")
    assert desk.command("/scorecard path") == str(ledger)
    assert not ledger.exists()
    assert b"Mend f" in next(ledger.parent.glob("*.bak")).read_bytes()
    assert [json.loads(line)["kind"] for line in (desk.root / "copy").read_text().splitlines()] == [
        "turn",
        "pr",
        "verification",
    ]


def test_streaks_count_days_in_a_row():
    days = ("2026-12-01", "2026-12-02", "2026-12-03", "2026-12-24", "2026-12-25", "2026-12-25")
    text = _overview([Event("pr", day, quality=Quality(95, "A", True)) for day in days], date(2026, 12, 26))
    assert "2 now, 3 at most" in text
    assert text.split("```")[1].split()[4].endswith("2")


def test_fable_adds_up_this_weeks_use_against_its_cap(desk):
    desk.configure(fable={"weeklyTokenBudget": 180})
    for model in ("claude-other", "unrelated", "x/FABLE-1"):
        desk.env["AGENT_MODEL"] = model
        desk.turn()
    said = desk.command("/fable")
    assert "tokens 77 (50% of Claude's), turns 1. 13 are left of 90. That is near the cap." in said
    assert said in desk.ask(q.GetSettings(desk.id)).reminders
    assert "journals" in desk.command("/fable path")
    assert "capShare" in desk.command("/fable help")


def test_a_merged_pull_request_is_to_be_cleaned_up_even_if_nothing_checked_it():
    assert PullRequest(1, "Pears", "", "MERGED").outcome == ("unchecked", "Clean the session up.")
