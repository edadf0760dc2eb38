"""Where other tools keep their files, going by a user's environment. Without a HOME there are none."""

from collections.abc import Mapping
from pathlib import Path


def user_folder(environment: Mapping[str, str], name: str) -> Path | None:
    return Path(environment["HOME"], name) if environment.get("HOME") else None


def _xdg(environment: Mapping[str, str], variable: str, usual: str, name: str) -> Path | None:
    chosen = environment.get(variable, "")
    return Path(chosen, name) if chosen.startswith("/") else user_folder(environment, f"{usual}/{name}")


def config_folder(environment: Mapping[str, str], name: str) -> Path | None:
    return _xdg(environment, "XDG_CONFIG_HOME", ".config", name)


def data_folder(environment: Mapping[str, str], name: str) -> Path | None:
    return _xdg(environment, "XDG_DATA_HOME", ".local/share", name)


def credential_folders(environment: Mapping[str, str]) -> list[Path]:
    """Lists the folders in which other tools may keep keys."""
    folders = (
        config_folder(environment, "opencode"),
        config_folder(environment, "small-harness"),
        data_folder(environment, "opencode"),
    )
    return [folder for folder in folders if folder]
