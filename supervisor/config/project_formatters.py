"""The formatters that a project is set up for. Their commands are ours: no file chooses what runs."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from protocol.errors import Refusal
from supervisor.config.files import read_text

_PRETTIER_TYPES = (
    "js",
    "jsx",
    "mjs",
    "cjs",
    "ts",
    "tsx",
    "mts",
    "cts",
    "vue",
    "css",
    "scss",
    "less",
    "html",
    "json",
    "md",
    "yaml",
    "yml",
)
EXTENSIONS = {"ruff": ("py", "pyi"), "prettier": _PRETTIER_TYPES, "gofmt": ("go",), "rustfmt": ("rs",)}
"""The files that each formatter is for. OpenCode has the same names."""


class Formatter(NamedTuple):
    name: str
    extensions: tuple[str, ...]
    command: str


def found_in(project: Path, worktree: Path, search_path: str | None) -> list[Formatter]:
    """Settings are read from the checkout. A formatter counts only if the session can run it."""
    folders = os.pathsep.join((f"{worktree}/.venv/bin", search_path or os.environ.get("PATH", "")))
    has_own_prettier = os.path.exists(worktree / "node_modules/.bin/prettier")
    found = _set_up_in(project, "node_modules/.bin/prettier" if has_own_prettier else "prettier")
    return [
        formatter
        for formatter in found
        if shutil.which(formatter.name, path=folders) or (formatter.name == "prettier" and has_own_prettier)
    ]


def lacking(project: Path, found: list[Formatter]) -> list[str]:
    """The names of those that the project is set up for, and that are not among `found`."""
    installed = {formatter.name for formatter in found}
    return [
        formatter.name for formatter in _set_up_in(project, "prettier") if formatter.name not in installed
    ]


def as_settings(found: list[Formatter]) -> dict[str, str]:
    return {f"*.{extension}": formatter.command for formatter in found for extension in formatter.extensions}


def _set_up_in(project: Path, prettier: str) -> Iterator[Formatter]:
    names: list[str] = []
    with contextlib.suppress(OSError):
        names = os.listdir(project)
    pyproject = _text(project / "pyproject.toml")
    has_ruff = {"ruff.toml", ".ruff.toml"}.intersection(names) or re.search(
        r"(?m)^\s*\[tool\.ruff[].]", pyproject
    )
    if has_ruff and "[tool.black]" not in pyproject:  # With Black, ruff only lints.
        yield Formatter("ruff", EXTENSIONS["ruff"], "ruff format --force-exclude {file}")
    has_a_prettier_file = any(name.startswith((".prettierrc", "prettier.config.")) for name in names)
    if has_a_prettier_file or re.search(r'"prettier"\s*:', _text(project / "package.json")):
        yield Formatter("prettier", EXTENSIONS["prettier"], f"{prettier} --write --ignore-unknown {{file}}")
    if {"go.mod", "go.work"}.intersection(names):
        yield Formatter("gofmt", EXTENSIONS["gofmt"], "gofmt -w {file}")
    if "Cargo.toml" in names:
        edition = re.search(r"""(?m)^\s*edition\s*=\s*["'](20\d\d)""", _text(project / "Cargo.toml"))
        # Without `skip_children`, it also formats every module that the file declares.
        options = f"--edition {edition[1] if edition else 2021} --config skip_children=true"
        yield Formatter("rustfmt", EXTENSIONS["rustfmt"], f"rustfmt {options} {{file}}")


def _text(path: Path) -> str:
    with contextlib.suppress(Refusal):
        return read_text(path, may_guess=True)
    return ""
