import pytest

from protocol import requests as q
from tests.support.desk import put
from tests.support.model import edits, uses, writes
from tests.support.needs import program

TEXT = "Le café est très apprécié.\nprix = 1\n"
FILES = {
    "bom": f"\ufeff{TEXT}".replace("\n", "\r\n").encode(),
    "cp1252": TEXT.encode("cp1252"),
    "cr": TEXT.replace("\n", "\r").encode(),
    "plain": TEXT.encode(),
    "utf-16": TEXT.encode("utf-16"),
    "utf-32": TEXT.encode("utf-32"),
}


@pytest.mark.parametrize("searcher", ["rg", "git"])
def test_grep_finds_the_same_lines_however_a_file_was_saved(desk, searcher):
    desk.env["PATH"] = str(desk.root / "bin")
    (desk.root / "bin").mkdir()
    for name in {searcher, "git"}:
        (desk.root / "bin" / name).symlink_to(program(name))
    desk.open(FILES | {"binary": b"\0\1\2" + TEXT.encode()})
    desk.turn(*(uses("grep", pattern=pattern) for pattern in ("café", "Le caf", r"= \d$")))
    for result, line in zip(desk.results(), (1, 1, 2), strict=True):
        content = TEXT.splitlines()[line - 1]
        assert result["matches"] == [{"file": name, "line": line, "content": content} for name in FILES]


def test_the_model_hears_how_a_file_is_saved_and_that_it_stays_so(desk):
    desk.open(FILES).turn(uses("file_read", path="cp1252"), writes("bom", TEXT))
    read, written = desk.results()
    assert (read["content"], read["savedAs"]) == (TEXT, "cp1252 (a guess), LF line ends")
    assert written["kept"] == "utf-8 with a BOM, CRLF line ends"
    assert desk.status() == []


def test_an_approval_shows_the_changed_line_of_a_file_in_utf_16(desk):
    desk.env["APPROVAL_POLICY"] = "always"
    turn = desk.open(FILES).turn(edits("utf-16", "1", "2 €"), state=None)
    assert "\\n-prix = 1\\n+prix = 2 €" in repr(turn.pending)
    desk.allow("completed")
    assert (desk.work / "utf-16").read_bytes() == TEXT.replace("1", "2 €").encode("utf-16")


def test_a_new_file_under_a_working_tree_encoding_is_committed_as_its_text(desk):
    desk.open({".gitattributes": "*.rc working-tree-encoding=UTF-16\n"}).turn(writes("a.rc", "é\n"))
    assert desk.git("show", f"{desk.branch}:a.rc") == "é"


def test_a_turns_diff_shows_each_file_in_its_own_encoding(desk):
    desk.open(FILES).turn(edits("plain", "1", "2"), edits("cp1252", "1", "2"))
    assert desk.do(q.RunCommand, "/diff").diff.count(f" {TEXT.splitlines()[0]}\n-prix = 1\n+prix = 2") == 2


def test_the_repository_map_reads_a_file_in_utf_16(desk):
    desk.open({"a.py": "def récolte(): pass\n".encode("utf-16")}).turn(uses("repo_search", query="récolte"))
    assert desk.results()[0]["hits"][0]["symbols"] == ["récolte:1"]


def test_an_attached_file_reaches_the_model_as_its_text(desk):
    desk.cwd = desk.open().repo
    desk.json("run", "Read it.", "-f", put(desk.root / "notes", FILES["utf-16"]))
    assert TEXT in desk.model.requests[-1]["messages"][1]["content"]
