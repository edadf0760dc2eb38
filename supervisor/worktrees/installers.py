"""The command that installs a project's dependencies, judging by the files at its top."""

from collections.abc import Callable, Collection

_VENV = "python3 -m venv .venv && echo '*' > .venv/.gitignore && .venv/bin/pip install"
# One command for each language: that of the first file that is there, and whose program is too.
_LANGUAGES = (
    {
        "uv.lock": "uv sync --frozen",
        "poetry.lock": "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install",
        "pdm.lock": "pdm sync",
        "Pipfile.lock": "PIPENV_VENV_IN_PROJECT=1 pipenv sync --dev",
        "requirements-dev.txt": f"{_VENV} -r requirements-dev.txt",
        "requirements.txt": f"{_VENV} -r requirements.txt",
        "pyproject.toml": f"{_VENV} -e .",
    },
    {
        "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
        "yarn.lock": "yarn install --frozen-lockfile",
        "bun.lock": "bun install --frozen-lockfile",
        "package-lock.json": "npm ci",
        "package.json": "npm install --no-package-lock",
    },
    {"Cargo.lock": "cargo fetch --locked"},
    {"go.sum": "go mod download"},
    {"composer.lock": "composer install"},
)


def install_command(names: Collection[str], is_installed: Callable[[str], bool]) -> str | None:
    commands = []
    for language in _LANGUAGES:
        found = [
            command for name, command in language.items() if name in names and is_installed(_program(command))
        ]
        commands += found[:1]
    return " && ".join(commands) or None


def _program(command: str) -> str:
    return next(word for word in command.split() if "=" not in word)
