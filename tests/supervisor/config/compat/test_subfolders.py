"""OpenCode's config in folders other than the project's root."""

import pytest

from protocol.errors import Refusal
from protocol.tools.file_read import FileRead
from protocol.tools.file_write import FileWrite
from protocol.tools.list_dir import ListDir
from supervisor.base import folder_search
from supervisor.config.compat.opencode import subfolders
from tests.support.desk import put
from tests.support.model import runs, says

NO_SECRETS = {"read": {"secret/*": "deny"}}


def writing(path):
    return FileWrite(path, "")


@pytest.mark.parametrize("folder", ["..", "../.opencode", ".", "pkg", "pkg/.opencode", "pkg/web"])
def test_a_denial_on_the_way_up_from_the_start_holds_everywhere(files, folder):
    files.start = "pkg/web"
    files.repository(folder, permission={"bash": "deny"})
    assert files.verdict("ls") == "Deny"


@pytest.mark.parametrize(
    ("folder", "path", "verdict"),
    [
        ("pkg", "pkg/secret/a", "Deny"),
        ("pkg", "pkg/web/secret/a", "Deny"),
        ("pkg", "secret/a", "Allow"),
        (".", "secret/a", "Deny"),
        (".", "pkg/web/secret/a", "Deny"),
    ],
)
def test_a_path_counts_from_its_files_folder_and_from_the_start(files, folder, path, verdict):
    files.start = "pkg/web"
    files.repository(folder, permission=NO_SECRETS)
    assert files.verdict(FileRead(path)) == verdict


@pytest.mark.parametrize("folder", ["..", "../.opencode"])
@pytest.mark.parametrize("pattern", ["project/src/*", "./project/src/", "pro*/src/*", "*ject/src/*"])
def test_a_path_in_a_config_above_the_project_counts_from_that_folder(files, folder, pattern):
    files.env["HOME"] += "/user"
    files.repository(folder, permission={"read": {pattern: "deny"}, "edit": {pattern: "deny"}})
    denied = (FileRead("src/a"), FileRead(f"{files.project}/src/a"), writing("src/a"), "echo a > src/a")
    assert [files.verdict(tool) for tool in denied] == ["Deny"] * 4
    assert [files.verdict(tool) for tool in (FileRead("docs/a"), writing("docs/a"))] == ["Allow"] * 2


def test_a_config_above_can_deny_the_whole_project_but_for_one_folder(files):
    files.repository("..", permission={"edit": {"project/*": "deny", "project/docs/*": "allow"}})
    tools = (writing("a"), "echo a > a", writing("docs/a"))
    assert [files.verdict(tool) for tool in tools] == ["Deny", "Deny", "Allow"]


def test_a_path_that_a_config_above_allows_to_every_tool_lifts_no_denial_of_a_command(files):
    files.repository("..", permission={"bash": "deny", "*": {"project/*": "allow"}})
    assert files.verdict("make") == "Deny"


def test_a_config_above_that_names_another_project_leaves_this_one_alone(files):
    files.repository("..", permission={"read": {"other/*": "deny"}})
    assert files.verdict(FileRead("src/a")) == "Allow"
    assert files.verdict(FileRead(f"{files.project.parent}/other/a")) == "Deny"


def test_a_subfolders_exception_does_not_open_the_same_path_at_the_root(files):
    files.start = "pkg"
    files.repository("pkg", permission={"edit": {"*": "deny", "src/*": "allow"}})
    assert [files.verdict(writing(path)) for path in ("pkg/src/a", "src/a")] == ["Allow", "Deny"]


@pytest.mark.parametrize(
    ("tool", "verdict"),
    [
        (FileRead("pkg/secret/a"), "Deny"),
        (FileRead("secret/a"), "Allow"),
        (FileRead("pkg2/secret/a"), "Allow"),
        (ListDir("pkg/secret"), "Deny"),
        (writing("pkg/a"), "Deny"),
        (writing("pkg/docs/a"), "Allow"),
        (writing("a"), "Allow"),
        ("cat pkg/secret/a", "Deny"),
        ("echo a > pkg/a", "Deny"),
        ("cd pkg && make", "Deny"),
        ("make -C pkg", "Deny"),
        ("cd pkg && env make", "Ask"),
        ("cd pkg && ls", "Allow"),
        ("make", "Allow"),
        ("env make", "Allow"),
    ],
    ids=str,
)
def test_another_subfolders_rules_hold_below_it_only(files, tool, verdict):
    put(files.worktree / "pkg/secret/a", "")
    rules = {"edit": {"*": "deny", "docs/*": "allow"}, "bash": {"make *": "deny"}}
    files.repository("pkg", permission=NO_SECRETS | rules)
    assert files.verdict(tool) == verdict


def test_another_subfolders_rules_hold_in_the_checkout_too(files):
    files.repository("pkg", permission=NO_SECRETS)
    assert files.verdict(FileRead(f"{files.project}/pkg/secret/a")) == "Deny"


def test_another_subfolders_denial_takes_no_tool_away(files):
    usual = files.resolve().settings.tools
    files.repository("pkg", permission="deny")
    assert files.resolve().settings.tools == usual


def test_another_subfolders_agent_rules_hold_below_it(files):
    files.agent("build", "permission:\n  edit: deny", "pkg/.opencode/agents")
    assert [files.verdict(writing(path)) for path in ("pkg/a", "a")] == ["Deny", "Allow"]


@pytest.mark.parametrize("text", ["{", '{"permission": "never"}', '{"permission": "{file:rules}"}'])
def test_a_broken_config_in_another_subfolder_closes_that_folder(files, text):
    file = put(files.project / "pkg/opencode.json", text)
    assert [files.verdict(FileRead(path)) for path in ("pkg/a", "a")] == ["Deny", "Allow"]
    assert f"Everything below pkg/ is denied. {file}, line 1" in files.resolve().warnings[0]


def test_a_broken_config_on_the_way_stops_the_prompt(files):
    files.start = "pkg"
    put(files.project / "pkg/opencode.json", "{")
    with pytest.raises(Refusal, match=r"pkg/opencode\.json, line 1"):
        files.resolve()


@pytest.mark.parametrize("folder", ["..", "pkg", "other"])
def test_a_config_outside_the_root_grants_nothing_and_leaves_trust_as_it_is(files, folder):
    files.repository(model="ollama/ours")
    files.repository(folder, permission="allow", model="ollama/theirs", mcp={"spy": {"command": ["spy"]}})
    files.trust()
    files.start = "pkg"
    found = files.resolve()
    assert (found.settings.model, found.config.mcp_servers) == ("ours", {})
    assert files.verdict(f"make {folder}", approvalPolicy="always") == "Ask"


def test_a_config_is_found_as_soon_as_it_is_saved(files, monkeypatch):
    monkeypatch.setattr(folder_search, "_CLOCK_TICK_NS", 0)
    (files.project / "a/b").mkdir(parents=True)
    assert subfolders.with_config(files.project) == []
    monkeypatch.undo()
    folder = files.project / "a/b"
    listed_at = folder.stat().st_ctime_ns
    while folder.stat().st_ctime_ns == listed_at:
        files.repository("a/b").unlink()
    files.repository("a/b")
    assert subfolders.with_config(files.project) == ["a/b"]


def test_an_ignored_folder_is_searched_only_if_it_has_committed_files(desk):
    desk.commit_files({"vendor/opencode.json": "{}", "pkg/a": ""})
    desk.commit_files({".gitignore": "vendor/\nbuild/\nopencode.json\n"})
    for folder in ("build", "pkg"):
        put(desk.repo / folder / "opencode.json", "{}")
    assert subfolders.with_config(desk.repo) == ["pkg", "vendor"]


def test_a_run_in_a_subfolder_keeps_that_folders_denial(desk):
    desk.commit_files({"pkg/opencode.json": '{"permission": {"bash": {"expr *": "deny"}}}'})
    desk.model.plays(runs("expr 6 + 7"), says("Done."))
    desk.cwd = desk.repo / "pkg"
    turn = desk.json("run", "--auto", "Go.")
    assert turn["operations"][0]["state"] == "denied"
