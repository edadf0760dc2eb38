import pytest

from tests.support.desk import put
from tests.support.model import uses, writes
from tests.worker.repomap.measure_map import measure
from worker.repomap import ranking
from worker.repomap.parsing import facts_of

SOURCES = {
    "a.py": "import os\nclass Crate:\n    def fill(self): weigh()\n",
    "a.js": "import x from 'os'\nclass Crate { fill() { weigh() } }",
    "a.ts": "import x from 'os'\ninterface Crate {}\nconst fill = (): void => weigh()",
    "a.tsx": "import x from 'os'\ntype Crate = {}\nfunction fill() { return <b>{weigh()}</b> }",
    "a.rs": "use std::os;\nstruct Crate;\nimpl Crate { fn fill() { weigh() } }",
    "a.go": 'package a\nimport "os"\ntype Crate struct{}\nfunc (c Crate) fill() { weigh() }',
    "A.java": "import a.os;\nclass Crate { void fill() { weigh(); } }",
    "a.c": "#include <os.h>\nstruct Crate { int n; };\nvoid fill(void) { weigh(); }",
    "a.CPP": "#include <os>\nclass Crate {};\nvoid Crate::fill() { weigh(); }",
}
PROJECT = {
    "scale.py": "def weigh_fruit(): ...\n",
    "crates.py": "from scale import weigh_fruit\n\nclass CratePacker:\n  def pack(_):\n    weigh_fruit()\n",
    "README.md": "# Ladders\n",
    ".env": "PACKING=hidden\n",
}


@pytest.mark.parametrize("path", SOURCES)
def test_each_language_gives_definitions_references_and_imports(path):
    facts = facts_of(path, SOURCES[path].encode())
    assert [definition.name for definition in facts.definitions] == ["Crate", "fill"]
    assert "weigh" in facts.references
    assert "fill" not in facts.references
    assert "os" in facts.imports[0]
    assert facts_of(path, ("\ufeff" + SOURCES[path].replace("\n", "\r\n")).encode()) == facts


def test_what_a_match_depends_on_ranks_above_what_it_does_not():
    files = {path: facts_of(path, text.encode()) for path, text in PROJECT.items() if path != ".env"}
    assert list(ranking.rank(files, "packing")) == ["crates.py", "scale.py"]
    assert next(iter(ranking.rank(files, ""))) == "scale.py"


def test_search_sees_this_turns_edits_and_no_secret(desk):
    desk.open(PROJECT).turn(
        writes("press.py", "def press_cider(): ...\n"), uses("repo_search", query="cider packing")
    )
    hits = {hit["path"]: hit for hit in desk.results()[1]["hits"]}
    assert hits.keys() == {"press.py", "crates.py", "scale.py"}
    assert hits["crates.py"]["symbols"] == ["CratePacker:3", "pack:4"]
    assert "def pack" in hits["crates.py"]["snippet"]


def test_the_index_is_shared_by_content_repairs_itself_and_answers_the_commands(desk):
    assert "0 of 3" in desk.open(PROJECT).command("/index status")
    assert "3 of 3 files, with 4 definitions" in desk.command("/index")
    put(desk.open().work / "scale.py", "def weigh_fruit(): return 1\n")
    assert "2 of 3" in desk.command("/index status")
    put(next(desk.home.data.glob("cache/*/repository-map*")), "torn")
    assert desk.command("/map packing") == "crates.py: CratePacker, pack\nscale.py: weigh_fruit"
    assert desk.command("/refactor related ./scale.py") == "crates.py"
    assert desk.command("/refactor references scale.py").splitlines()[1] == "crates.py:5: weigh_fruit()"
    desk.command("/index clear")
    assert "0 of 3" in desk.command("/index status")


def test_references_are_to_names_that_a_file_uses_and_a_list_that_is_cut_says_so(desk):
    scale = "def weigh(): ...\ndef stop(): ...\n"
    desk.open({"scale.py": scale, "crates.py": "# Never stop.\n" + "weigh()\n" * 101})
    *lines, last = desk.command("/refactor references scale.py").splitlines()
    assert lines == [f"crates.py:{number}: weigh()" for number in range(2, 102)]
    assert last == "Only the first 100 are shown."


@pytest.mark.parametrize("allowed", [False, True])
def test_a_cloud_model_gets_the_map_only_if_allowed_and_only_within_the_budget(desk, allowed):
    desk.configure(projectMemory={"allowCloudContext": allowed, "maxInjectedBytes": 40})
    desk.open(PROJECT).command("/index")
    desk.turn(prompt="Fix the packing.")
    desk.turn(prompt="Fix the packing again.")
    assert desk.model.latest().count("crates.py: CratePacker") == allowed
    assert "scale.py" not in desk.model.heard()


def test_the_measurement_counts_hits_and_skips_commits_that_only_add(desk):
    desk.commit_files({"orchard.py": "", "press.py": "def squeeze(): ...\n"})
    for files in ({"orchard.py": "x = 1\n"}, {"new.py": ""}, {"press.py": ""}):
        desk.commit_files(files)  # Each is called "Plant the orchard".
    assert measure(str(desk.repo), 100) == {"commits": 2, "map": 1, "plain BM25": 1}
