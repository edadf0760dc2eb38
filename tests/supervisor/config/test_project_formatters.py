import json
import os
import shutil
import subprocess

import pytest

from supervisor.config import project_formatters
from tests.support.desk import put
from tests.support.extensions import notices
from tests.support.model import says, writes


def install_ruff(desk):
    put(desk.root / "bin/ruff", '#!/bin/sh\necho "# By $1" >> "$3"', 0o755)
    desk.env["PATH"] = f"{desk.root}/bin:{desk.env['PATH']}"


def test_a_projects_formatter_is_offered_once_and_runs_when_switched_on(desk):
    install_ruff(desk)
    desk.open({"pyproject.toml": "[tool.ruff]\n"})
    assert notices(desk.turn(writes("notes.txt"))) == []
    [offer] = notices(desk.turn(writes("a.py", "")))
    assert "set up for ruff" in offer
    assert notices(desk.open().turn(writes("b.py", ""))) == []
    assert "ruff format" in desk.command("/formatters on")
    desk.model.first(writes("c.py", ""))
    desk.open().turn(says("Done."))
    assert desk.git("show", f"{desk.branch}:c.py") == "# By format"
    assert "No formatter runs" in desk.command("/formatters off")


def test_a_found_formatter_leaves_out_the_files_that_one_of_the_users_matches(desk):
    install_ruff(desk)
    desk.configure(formatters={"src/*.py": "echo '# Mine' >> {file}"})
    desk.open({"pyproject.toml": "[tool.ruff]\n"})
    assert "any other *.py: ruff format" in desk.command("/formatters on")
    desk.model.first(writes("src/a.py", ""), writes("b.py", ""))
    desk.turn(says("Done."))
    assert [(desk.work / name).read_text() for name in ("src/a.py", "b.py")] == ["# Mine\n", "# By format\n"]


def test_a_formatter_that_only_the_checkout_has_is_named_until_the_session_has_it(desk):
    desk.env["PATH"] = os.pathsep.join(
        folder for folder in desk.env["PATH"].split(os.pathsep) if not shutil.which("prettier", path=folder)
    )
    desk.commit_files({".prettierrc": "{}", ".gitignore": "node_modules\n"})
    put(desk.repo / "node_modules/.bin/prettier", "#!/bin/sh\n", 0o755)
    said = desk.open().command("/formatters on")
    assert "set up for prettier, but this session lacks it. /prepare" in said
    put(desk.work / "node_modules/.bin/prettier", "#!/bin/sh\n", 0o755)
    assert "lacks" not in desk.command("/formatters")


@pytest.mark.parametrize(
    ("entry", "formatted"),
    [
        ({}, ["a.py", "b.pyi"]),
        ({"extensions": [".pyi"], "environment": {"PLAIN": "a b"}}, ["b.pyi"]),
        ({"command": ["ruff", "format", "-q", "$FILE"]}, ["a.py", "b.pyi"]),
    ],
    ids=str,
)
def test_opencodes_entry_for_a_known_formatter_switches_that_one_on(desk, entry, formatted):
    install_ruff(desk)
    put(desk.root / "bin/gofmt", '#!/bin/sh\necho "// Formatted" >> "$2"', 0o755)
    put(desk.root / "user/.config/opencode/opencode.json", json.dumps({"formatter": {"ruff": entry}}))
    desk.open({"pyproject.toml": "[tool.ruff]\n", "go.mod": ""})
    assert "No formatter runs" in desk.command("/formatters")
    desk.command("/inherit accept formatter.ruff")
    names = ("a.py", "b.pyi", "c.go")
    desk.model.first(*(writes(name, "") for name in names))
    desk.turn(says("Done."))
    assert [name for name in names if (desk.work / name).read_text()] == formatted


def test_rustfmt_changes_only_the_edited_file(tmp_path):
    if shutil.which("rustfmt") is None:
        pytest.skip("rustfmt is not installed")
    put(tmp_path / "Cargo.toml", "[package]\n")
    edited = put(tmp_path / "src/main.rs", "mod other;\nfn main( ){}\n")
    untouched = put(tmp_path / "src/other.rs", "fn   other( ){}\n")
    [rustfmt] = project_formatters.found_in(tmp_path, tmp_path, None)
    subprocess.run(rustfmt.command.format(file=edited).split(), check=True)
    assert edited.read_text() == "mod other;\nfn main() {}\n"
    assert untouched.read_text() == "fn   other( ){}\n"


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"pyproject.toml": "\ufeff[tool.ruff.lint]\r\n"}, "ruff format"),
        ({"pyproject.toml": "[tool.ruff]\n[tool.black]\n"}, None),
        ({".prettierrc.json": ""}, "prettier --write"),
        (
            {"package.json": '{"prettier": {}}', "node_modules/.bin/prettier": ""},
            "node_modules/.bin/prettier",
        ),
        ({"go.mod": ""}, "gofmt -w"),
        ({"Cargo.toml": '[package]\nedition = "2024"'}, "rustfmt --edition 2024"),
    ],
)
def test_each_is_found_by_its_settings_if_it_is_installed(tmp_path, files, command):
    for name, text in files.items():
        put(tmp_path / name, text)
    uninstalled = project_formatters.found_in(tmp_path, tmp_path / "bare", str(tmp_path / "bin"))
    for name in ("ruff", "prettier", "gofmt", "rustfmt"):
        put(tmp_path / "bin" / name, "", 0o755)
    found = project_formatters.found_in(tmp_path, tmp_path, str(tmp_path / "bin"))
    assert uninstalled == []
    assert [formatter.command[: len(command)] for formatter in found] == ([command] if command else [])
