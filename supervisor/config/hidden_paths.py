"""The paths that no sandbox shows: our own state, and the user's credentials."""

import os
from pathlib import Path

from protocol.home import Home
from protocol.sandbox import Level, Policy
from supervisor.config.compat.opencode import database
from supervisor.config.compat.places import credential_folders
from supervisor.sandbox.toolchains import CREDENTIAL_VARIABLES, CREDENTIALS


def hidden_paths(home: Home) -> tuple[Path, ...]:
    own = home.config, home.state, home.data, home.auth_file
    usual = [Path.home() / name for name in CREDENTIALS.split()]
    paths = (*own, *usual, *credential_folders(os.environ), *_moved_credentials(), *_moved_database())
    return tuple(map(Path, set(map(os.path.realpath, paths))))


def _moved_database() -> list[Path]:
    """OpenCode's database and its log hold keys, and `OPENCODE_DB` can put them outside its folder."""
    path = database.path_in(os.environ)
    if path is None or any(map(path.is_relative_to, credential_folders(os.environ))):
        return []
    return [path, Path(f"{path}-wal")]


def _moved_credentials() -> list[Path]:
    """Lists the credentials that variables point to, but never `/dev/null` or a parent of the home folder."""
    values = (os.environ.get(name, "") for name in CREDENTIAL_VARIABLES.split())
    paths = [Path(name) for value in values for name in value.split(os.pathsep) if os.path.isabs(name)]
    existing = [path for path in paths if os.path.isfile(path) or os.path.isdir(path)]
    return [path for path in existing if not Path.home().is_relative_to(path)]


def probe_policy(home: Home, level: Level) -> Policy:
    return Policy(level, hidden=tuple(map(str, hidden_paths(home))), network=True)
