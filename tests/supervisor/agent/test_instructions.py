import itertools
import json

import pytest

from tests.support.desk import put, refused
from tests.support.model import runs, says, uses, writes


def system(desk):
    return desk.model.requests[-1]["messages"][0]["content"]


def test_every_source_is_told_in_order_and_the_first_request_is_small(desk):
    put(desk.home.config / "AGENTS.md", "Be brief.")
    desk.open({"AGENTS.md": "Use tabs.", "CLAUDE.md": "Use spaces."})
    put(desk.repo / ".small-harness/prompt.md", "Mind the wasps.")
    desk.command("/remember The ladder is broken.")
    desk.turn()
    places = [system(desk).find(text) for text in ("Be brief.", "Use tabs.", "wasps", "ladder")]
    assert places[0] > 0
    assert places == sorted(places)
    assert "Use spaces" not in system(desk)
    assert len(json.dumps(desk.model.requests[0], separators=(",", ":"))) < 8000


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("CLAUDE.md", "Use\n“tabs”.\n"),
        ("agents.md", "\ufeff\r\nUse\r\n“tabs”.\r\n\r\n"),
        ("AGENTS.md", "Use\r\n“tabs”.\r\n".encode("utf-16")),
        ("AGENTS.md", "Use\r“tabs”.\r".encode("cp1252")),
    ],
)
def test_a_file_is_read_however_it_was_saved(desk, name, content):
    desk.open({name: content}).turn()
    assert f"{name}\nUse\n“tabs”.\n\n#" in system(desk)


def test_a_file_that_is_no_text_is_named_and_a_link_does_not_lead_outside(desk):
    desk.open({"AGENTS.md": b"Use\0\1\2 tabs."})
    assert "AGENTS.md: the file is binary or damaged" in desk.turn(state="failed").reason
    (desk.work / "AGENTS.md").unlink()
    (desk.work / "AGENTS.md").symlink_to(put(desk.root / "private", "The combination"))
    desk.turn()
    assert "combination" not in desk.model.heard()


def test_a_folders_own_file_is_told_once_when_the_folder_is_first_touched(desk):
    desk.open({"shed/AGENTS.md": "Oil the hinges.", "shed/tools/a": "", "barn/AGENTS.md": "Stack hay."})
    desk.model.first(uses("file_read", path="shed/tools/a"), writes("shed/b"))
    turn = desk.turn(says("Done."))
    assert desk.model.latest().count("Oil the hinges.") == 1
    assert "hay" not in desk.model.heard()
    assert [aside.voice for aside in turn.asides] == ["rules"]


def test_each_request_extends_the_last_byte_for_byte_also_across_a_restart(desk):
    desk.open({"AGENTS.md": "Use tabs."}).turn(runs("echo 1 > new.py"), uses("repo_search", query="tabs"))
    desk.stop()
    desk.turn(says("Two."))
    sent = [json.dumps(request) for request in desk.model.requests]
    assert all(later.startswith(earlier.removesuffix("]}")) for earlier, later in itertools.pairwise(sent))
    assert desk.model.requests[0]["prompt_cache_key"] == desk.id


def test_a_note_holds_for_the_project_until_it_is_forgotten(desk):
    name = desk.open().command("/remember The ladder is broken.").split()[2].rstrip(".")
    desk.open().turn()
    assert "ladder" in system(desk)
    assert name in desk.command("/remember")
    with refused("bad_request"):
        desk.command("/forget nothing")
    desk.command(f"/forget {name}")
    desk.turn()
    assert "ladder" not in system(desk)
