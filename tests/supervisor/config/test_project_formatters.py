import pytest

from supervisor.config import project_formatters
from tests.support.desk import put
from tests.support.extensions import notices
from tests.support.model import says, writes


def test_a_projects_formatter_is_offered_once_and_runs_when_switched_on(desk):
    put(desk.root / "bin/ruff", '#!/bin/sh\necho "# By $1" >> "$3"', 0o755)
    desk.env["PATH"] = f"{desk.root}/bin:{desk.env['PATH']}"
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
