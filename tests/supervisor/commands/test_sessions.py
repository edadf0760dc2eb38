import base64
import json
import re
from pathlib import Path

from protocol import requests as q
from tests.support.desk import put, refused
from tests.support.model import fails, hangs, runs, says, writes

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\nA pear").decode()


def test_new_forgets_the_conversation_and_keeps_the_files_and_their_undo(desk):
    desk.open().turn(writes("pear"), says("Picked."), prompt="Pick a pear.")
    desk.command("/new")
    desk.stop()
    desk.turn(says("Hello."), prompt="Who are you?")
    assert "pear" not in desk.model.latest()
    assert (desk.work / "pear").exists()
    assert "Pick a pear." in desk.command("/undo list")
    assert "undone: 1" in desk.command("/checkpoints")
    assert "+text" in desk.do(q.RunCommand, "/diff all").diff
    assert "Undid" in desk.command("/undo")
    assert desk.command("/diff all") == "Nothing has changed."
    assert "Redid" in desk.command("/redo")
    with refused("bad_request"):
        desk.command("/checkpoints off")
    assert [desk.do(q.RunCommand, name).gesture for name in ("/clear", "/exit", "/QUIT")] == [
        "clear",
        "exit",
        "exit",
    ]


def test_reset_starts_again_from_a_note_that_is_never_committed(desk):
    desk.open().turn(writes("pear"), says("Picked."), prompt="Pick a pear.")
    with refused("bad_request") as caught:
        desk.command("/reset")
    assert "--cloud" in caught.value.message
    desk.model.queries = [fails(400, "No"), says("## Done\n\nOne is in the basket.")]
    desk.flow("/reset --cloud --dry-run")
    note = desk.work / ".small-harness/continue.md"
    assert "## Key Files\n\n- pear" in note.read_text()
    desk.turn(says("Yes."), prompt="Still there?")
    assert "Picked." in desk.model.latest()
    desk.flow("/reset --cloud")
    desk.turn(writes("plum"), prompt="Go on.")
    assert "One is in the basket." in desk.model.latest()
    assert "Picked." not in desk.model.latest()
    assert "## Next Steps" in note.read_text()
    assert desk.committed() == ["plum"]
    assert desk.status() == []


def open_two_sessions(desk):
    """The first has a turn, and the second, which the desk attends, is empty."""
    first = desk.open().session
    desk.turn(writes("pear"), says("The quince is ripe."), prompt="Look at the trees")
    return first, desk.open().session


def test_a_session_is_found_by_its_title_its_words_or_its_id(desk):
    first, second = open_two_sessions(desk)
    assert "Autumn work" in desk.command("/session title Autumn work")
    assert "scripted on openai" in desk.command("/session")
    assert [row[0] for row in desk.do(q.RunCommand, "/sessions").table.rows] == [second.id, first.id]
    assert [row[0] for row in desk.do(q.RunCommand, "/sessions search QUINCE ripe autumn").table.rows] == [
        first.id,
        second.id,
    ]
    assert (
        desk.do(q.RunCommand, "/resume").session
        == desk.do(q.RunCommand, f"/resume {first.id[:6]}").session
        == first.id
    )


def test_an_export_has_three_formats_and_overwrites_nothing(desk):
    first, second = open_two_sessions(desk)

    def exported(arguments):
        return Path(
            desk.command(f"/export {arguments}").removeprefix("Exported to ").removesuffix(".")
        ).read_text()

    assert "## Assistant\n\nThe quince is ripe." in exported(first.id)
    assert json.loads(exported(f"{first.id} JSON"))[0]["message"] == {
        "role": "user",
        "content": "Look at the trees",
    }
    assert exported(f"current events {desk.root}/my trace") == Path(second.trace).read_text()
    with refused("bad_request"):
        desk.command(f"/export {desk.root}/my trace")


def test_a_session_is_deleted_only_once_it_is_merged_and_that_is_confirmed(desk):
    first, second = open_two_sessions(desk)
    desk.command("/sessions search quince")  # The index and an export then hold its words too.
    desk.command(f"/export {first.id}")
    for code, line in (
        ("bad_request", first.id),
        ("would_lose_work", f"{first.id} --yes"),
        ("bad_request", f"{second.id} --yes"),
    ):
        with refused(code):
            desk.command(f"/sessions delete {line}")
    desk.ask(q.Merge(session=first.id))
    assert desk.answering(f"/sessions delete {first.id}", "no")[0].text == "Nothing was done."
    assert "Deleted" in desk.answering(f"/sessions delete {first.id}", "yes")[0].text
    assert [session.id for session in desk.ask(q.ListSessions())] == [second.id]
    assert not Path(first.worktree).exists()
    assert {path.split("/")[0] for path in desk.files_holding("The quince is ripe.")} == {"projects"}


def test_prune_keeps_the_latest_twenty_and_any_with_unmerged_work(desk):
    worked = desk.open().session
    desk.turn(writes("pear"))
    idle = desk.open().session
    for _ in range(20):
        desk.open()
    assert re.fullmatch(
        f"Deleted {idle.id}.\nKept {worked.id}. Cleaning up would lose.*",
        desk.command("/sessions prune --yes"),
    )
    assert len(desk.ask(q.ListSessions())) == 21


def test_a_session_that_only_reads_needs_the_full_path_of_a_folder(desk):
    for folder in (str(desk.root / "user").removeprefix("/"), f"{desk.root}/\0", "~a\0"):
        with refused("not_a_repository"):
            desk.ask(q.NewSession(folder, or_in_place=True))
    assert desk.ask(q.ListSessions()) == []


def test_a_queued_image_goes_with_the_next_prompt_only_and_no_link_leads_out(desk):
    desk.open({"a b.png": base64.b64decode(PNG), "notes": "Text"})
    assert "image/png" in desk.command('/image "a b.png"')
    assert "No image" in desk.command("/image clear")
    desk.command("/image a b.png")
    desk.stop()
    assert "image/png" in desk.command("/image list")
    assert desk.turn().images == 1
    assert PNG in desk.model.latest()
    assert desk.turn().images == 0
    (desk.work / "link.png").symlink_to(put(desk.root / "private.png", base64.b64decode(PNG)))
    for name in ("notes", "absent.png", "link.png"):
        with refused("bad_request"):
            desk.command(f"/image {name}")


def fork_and_come_back(desk):
    """A fork gets a turn of its own. Returns what main and the fork had in the worktree."""
    desk.open({".gitignore": "*.log\n", "README.md": ""}).turn(writes("shared"), prompt="On both.")
    put(desk.work / "mine", "Uncommitted.")
    on_main = desk.everything()
    assert "wild-pears" in desk.command("/path fork Wild pears!")
    desk.turn(runs("rm shared; echo 1 > pear; echo 2 > build.log"), prompt="Only on the fork.")
    on_fork = desk.everything()
    desk.command("/path switch main")
    return on_main, on_fork


def test_each_path_has_its_own_conversation_files_and_undo(desk):
    on_main, _ = fork_and_come_back(desk)
    desk.stop()
    assert desk.everything() == on_main
    assert desk.show().path == "main"
    assert desk.show().undo.endswith("-1")
    desk.turn(says("Yes."), prompt="Only on main.")
    assert "On both." in desk.model.latest()
    assert "on the fork" not in desk.model.latest()
    assert [turn.apart for turn in desk.show().turns] == [None, "other_path", None]
    assert desk.do(q.RunCommand, "/paths").table.rows == [
        ["main (active)", "", "2"],
        ["wild-pears", "main", "2"],
    ]


def test_a_pick_from_another_path_is_shown_first_and_can_be_undone(desk):
    on_main, on_fork = fork_and_come_back(desk)
    diff = desk.command("/path diff wild-pears")
    assert "+1" in diff
    assert "build.log" not in diff
    assert desk.command("/path pick wild-pears --dry-run") == diff
    with refused("bad_request"):
        desk.command("/path pick wild-pears")
    with refused("conflict"):
        desk.do(q.UpdateFromSource)
    _, (asked,) = desk.answering("/path pick wild-pears", "yes")
    assert asked.diff == diff
    assert desk.everything() == on_fork
    assert "main, of 2" in desk.command("/path")
    desk.do(q.Undo)
    assert desk.everything() == on_main
    desk.assert_sound()


def test_a_path_outlives_the_collection_of_checkpoints_until_it_is_dropped(desk):
    _, on_fork = fork_and_come_back(desk)
    desk.turn(says("Yes."), prompt="Only on main.")
    desk.stop()
    desk.configure(checkpoints={"keepDays": 0}, paths={"maxPaths": 3})
    desk.ask(q.Collect())
    desk.command("/path switch wild-pears")
    desk.turn()
    assert desk.everything() == on_fork
    assert "on the fork" in desk.model.latest()
    assert "on main" not in desk.model.latest()
    assert "path-2" in desk.command("/path fork")
    for line in ("fork", "drop main", "drop path-2", "switch nonesuch"):
        with refused("bad_request"):
            desk.command(f"/path {line}")
    assert "Dropped" in desk.command("/path drop wild-pears")
    desk.assert_sound()


def test_the_worktrees_own_commands_are_the_ordinary_requests(desk):
    hook = desk.open().hook("pre-commit", "exit 1")
    desk.turn(writes("pear"), state="completed_uncommitted")
    desk.command("!git status")
    assert desk.wait("completed").commit is None
    assert desk.show().state == "completed_uncommitted"
    hook.unlink()
    assert "Committed" in desk.command("/commit")
    assert "No file has changed" in desk.command("/update")
    assert "Merged" in desk.command("/merge --squash")
    assert "Abandoned" in desk.command("/abandon")
    desk.command("/adopt")
    assert desk.show().state == "idle"
    moved = desk.repo.rename(desk.root / "moved")
    assert str(moved) in desk.command(f"/relocate {moved}")
    desk.model.first(runs("echo Network is unreachable; exit 1"), fails(400, "No"))
    desk.turn(says("Done."), state="failed")
    desk.command("/rerun")
    assert desk.wait("completed").operations[0].tool == "shell"
    desk.turn(fails(400, "No"), state="failed")
    desk.model.plays(hangs())
    desk.command("/continue")
    queued = desk.begin()
    desk.command("/withdraw")
    continued, withdrawn = desk.show().turns[-2:]
    assert continued.continues
    assert (withdrawn.id, withdrawn.state) == (queued.id, "interrupted")


def test_cleanup_removes_the_worktree_once_nothing_would_be_lost(desk):
    desk.open().turn(writes("pear.txt"))
    with refused("would_lose_work"):
        desk.command("/cleanup")
    assert (desk.work / "pear.txt").exists()
    desk.command("/merge")
    desk.command("/cleanup")
    assert not desk.work.exists()
    assert (desk.repo / "pear.txt").exists()
