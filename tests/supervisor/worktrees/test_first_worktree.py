"""A one-shot run gets its worktree only when something needs it."""

import threading

import pytest

from protocol import requests as q
from tests.support.desk import put, refused, snapshot
from tests.support.model import hangs, runs, says, uses, writes


@pytest.fixture
def desk(desk):
    desk.commit_files({"README.md": "Apples.\n", ".gitignore": ".env\nnode_modules\n"})
    desk.cwd = desk.repo
    desk.start()
    return desk


def deferred(desk):
    return desk.attend(desk.ask(q.NewSession(str(desk.repo), defer=True)))


def is_untouched(desk):
    """A worktree that was made and removed again would have left the folders around it."""
    return not (desk.work.parent.exists() or (desk.repo / ".git/worktrees").exists())


def test_a_question_is_answered_with_the_checkouts_instructions_and_no_worktree(desk):
    put(desk.repo / "AGENTS.md", "Prune in winter.")
    put(desk.repo / "package.json", "{}")
    put(desk.repo / "node_modules/left-pad/index.js", "")
    desk.model.plays(says("In winter."))
    done = desk.cli("run", "When?")
    assert (done.returncode, done.stdout, done.stderr) == (0, "In winter.\n", "")
    heard = desk.model.heard()
    assert "Prune in winter." in heard
    assert "AGENTS.md, package.json" in heard
    assert "None were installed in this copy." in heard
    assert is_untouched(desk.attend(desk.ask(q.ListSessions())[0]))
    assert list(desk.home.data.glob("tmp/*")) == []
    desk.assert_sound()


@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
def test_an_instruction_file_that_leads_to_an_ignored_file_is_not_read(make_desk, hashes):
    desk = make_desk()
    desk.commit_files({".gitignore": "private.md\n"}, f"--object-format={hashes}")
    put(desk.repo / "private.md", "Only for the orchard keeper.")
    (desk.repo / "AGENTS.md").symlink_to("private.md")
    deferred(desk).turn(says("Yes."))
    assert "orchard keeper" not in desk.model.heard()


@pytest.mark.parametrize(("target", "is_deferred"), [("CLAUDE.md", True), ("docs/rules", False)])
def test_an_instruction_file_that_leads_to_a_tracked_file_is_read(desk, target, is_deferred):
    (desk.repo / "AGENTS.md").symlink_to(target)
    desk.commit_files({target: "Prune in winter."})
    deferred(desk).turn(says("Yes."))
    assert "Prune in winter." in desk.model.heard()
    assert is_untouched(desk) == is_deferred


def test_the_session_keeps_its_target_when_the_user_switches_branches(desk):
    deferred(desk).turn(says("Yes."))
    desk.git("switch", "-qc", "other")
    desk.commit_files({"elsewhere": "Plums."})
    turn = desk.turn(writes("pear"))
    assert "changed its branch" in turn.asides[0].text
    desk.do(q.Merge)
    assert desk.git("ls-tree", "--name-only", "trunk").split() == [".gitignore", "README.md", "pear"]
    assert not (desk.repo / "pear").exists()


@pytest.mark.parametrize("taken", ["branch", "folder"])
def test_what_the_user_has_made_under_the_sessions_names_is_left_alone(desk, taken):
    deferred(desk).turn(says("Yes."))
    if taken == "branch":
        desk.git("switch", "-qc", desk.branch)
    else:
        put(desk.work / "mine", "Unsaved.")
    before = desk.git("show-ref"), snapshot(desk.work.parent)
    assert "this session did not make it" in desk.turn(writes("pear"), state="failed").reason
    with refused("git_failed"):
        desk.do(q.Adopt)
    assert (desk.git("show-ref"), snapshot(desk.work.parent)) == before


def test_the_first_tool_call_gets_the_checkout_as_it_then_stands_and_the_turn_is_one_commit(desk):
    thought = threading.Event()
    deferred(desk).begin(says("Looking.", thought, *runs("cat new notes > copy").events))
    desk.await_text("Looking.")
    assert is_untouched(desk)
    desk.commit_files({"new": "Committed. "})
    put(desk.repo / "notes", "Unsaved.")
    thought.set()
    turn = desk.wait("completed")
    assert (desk.work / "copy").read_text() == "Committed. Unsaved."
    assert [aside.text for aside in turn.asides] == [
        "The session has a copy of your uncommitted work in notes."
    ]
    first, second, *_ = (request["messages"][0] for request in desk.model.requests)
    assert first == second, "The system prompt must stay the same, to be cached."
    assert desk.committed() == ["copy"]
    assert desk.git("rev-parse", f"{desk.branch}^") == desk.git("rev-parse", "trunk")
    desk.do(q.Undo)
    assert [(desk.work / name).exists() for name in ("copy", "notes")] == [False, True]
    desk.assert_sound()


def test_a_question_can_be_continued_and_forked_with_the_users_work(desk):
    question = deferred(desk).turn(says("Yes."))
    put(desk.repo / "notes", "Unsaved.")
    desk.turn(writes("pear"))
    assert desk.committed() == ["pear"]
    desk.attend(desk.do(q.Fork, question.id))
    assert sorted(path.name for path in desk.work.iterdir()) == [".git", ".gitignore", "README.md", "notes"]
    desk.turn(writes("plum"))
    assert desk.do(q.Apply).paths == ["plum"]
    desk.assert_sound()


def test_an_editing_subagent_starts_from_its_parents_files(desk):
    put(desk.repo / "notes", "Unsaved.")
    deferred(desk).turn(writes("pear"))
    desk.model.plays(runs("cat notes pear > both"))
    desk.begin(prompt="@general Join them.")
    desk.wait("completed")
    assert (desk.work / "both").read_text().startswith("Unsaved.")


@pytest.mark.parametrize("victim", ["supervisor", "worker"])
def test_a_question_outlasts_a_kill_and_a_stop(desk, victim):
    desk.model.first(hangs("Half"))
    deferred(desk).begin(says("Whole."))
    desk.await_text("Half")
    desk.kill(victim)
    desk.start()
    assert desk.wait("completed").answer == "Whole."
    desk.model.first(hangs("Again"))
    desk.begin()
    desk.await_text("Again")
    desk.change(q.Cancel, state="interrupted")
    assert is_untouched(desk)
    desk.assert_sound()


def test_a_worktree_that_cannot_be_made_fails_the_turn_and_leaves_nothing(desk):
    desk.commit_files({".gitattributes": "*.md filter=broken\n"})
    deferred(desk)
    for key, value in (("smudge", "false"), ("clean", "cat"), ("required", "true")):
        desk.git("config", f"filter.broken.{key}", value)
    turn = desk.turn(uses("list_dir"), state="failed")
    assert "The worktree could not be made." in turn.reason
    assert (desk.work.exists(), desk.git("branch", "--list", "tinyharness/*")) == (False, "")
    desk.git("config", "filter.broken.smudge", "cat")
    desk.turn(writes("pear"))
    assert desk.committed() == ["pear"]


def test_a_hook_has_the_worktree_from_the_start(desk):
    hook = {"type": "command", "command": "cp README.md seen"}
    desk.configure(hooks={"SessionStart": [{"hooks": [hook]}]})
    deferred(desk).turn(says("Yes."))
    assert (desk.work / "seen").read_text() == "Apples.\n"


def test_ignored_files_that_the_user_wants_copied_are_there_from_the_start(desk):
    put(desk.repo / ".worktreeinclude", ".env\n")
    put(desk.repo / ".env", "A=1\n")
    assert (deferred(desk).work / ".env").exists()
