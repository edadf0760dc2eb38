"""All that a proposal can change. There is no way here to a grant, the network, a hook or any code."""

from pathlib import Path
from typing import Any

import msgspec

from protocol.home import Home
from protocol.settings import Tier
from supervisor.config import notes
from supervisor.config.files import json_text, read_json, read_text

_ALLOW = ("rules", "allow")


class Edit(msgspec.Struct, frozen=True, tag=True):
    """An edit to one file. `applied` and `reverted` start from its present text, so other changes stay."""

    def file(self, home: Home) -> Path:
        raise NotImplementedError

    def applied(self, file: Path) -> str:
        raise NotImplementedError

    def reverted(self, file: Path) -> str:
        """Returns the file's text without the edit, or "" if the file is to be deleted."""
        raise NotImplementedError

    def present(self, file: Path) -> str:
        return json_text(read_json(file).values, file)

    def would_overwrite(self, file: Path) -> bool:
        """Tells whether the edit would replace something that the user wrote after it was drafted."""
        return False

    def is_applied(self, home: Home) -> bool:
        file = self.file(home)
        return self.applied(file) == self.present(file)


def _changed(file: Path, keys: tuple[str, ...], value: Any) -> str:
    """Returns the file's JSON with a nested key set. None removes the key, and any block left empty."""

    def within(block: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
        key = next((name for name in block if name.lower() == keys[0].lower()), keys[0])
        inner = within(block.get(key, {}), keys[1:]) if keys[1:] else value
        return block | {key: inner} if inner else {name: kept for name, kept in block.items() if name != key}

    return json_text(within(read_json(file).values, keys), file)


def _value_at(file: Path, keys: tuple[str, ...]) -> Any:
    found: Any = read_json(file).values
    for key in keys:
        found = next((value for name, value in (found or {}).items() if name.lower() == key.lower()), None)
    return found


class ProfileEdit(Edit, frozen=True):
    profile: str

    def file(self, home: Home) -> Path:
        return home.profile(self.profile) / "config.json"


class AllowRule(ProfileEdit, frozen=True):
    rule: str

    def applied(self, file: Path) -> str:
        rules = _value_at(file, _ALLOW) or ()
        return _changed(file, _ALLOW, list(dict.fromkeys([*rules, self.rule])))

    def reverted(self, file: Path) -> str:
        rules = _value_at(file, _ALLOW) or ()
        return _changed(file, _ALLOW, [rule for rule in rules if rule != self.rule])


class RaiseTier(ProfileEdit, frozen=True):
    tier: Tier
    before: dict[str, Any]
    after: dict[str, Any]

    def would_overwrite(self, file: Path) -> bool:
        present = _value_at(file, ("modelSystem", "coders", self.tier)) or {}
        return bool(present.get("model") != self.before["model"])

    def applied(self, file: Path) -> str:
        return _changed(file, ("modelSystem", "coders", self.tier), self.after)

    def reverted(self, file: Path) -> str:
        return _changed(file, ("modelSystem", "coders", self.tier), self.before)


class AddCommand(ProfileEdit, frozen=True):
    name: str
    text: str

    def file(self, home: Home) -> Path:
        return home.profile(self.profile) / "commands" / f"{self.name}.md"

    def present(self, file: Path) -> str:
        return read_text(file)

    def would_overwrite(self, file: Path) -> bool:
        return file.exists() or file.is_symlink()

    def applied(self, file: Path) -> str:
        return f"{self.text}\n"

    def reverted(self, file: Path) -> str:
        return ""


class AddNote(Edit, frozen=True):
    project_key: str
    id: str
    text: str

    def file(self, home: Home) -> Path:
        return notes.own_file(home, self.project_key)

    def applied(self, file: Path) -> str:
        return _changed(file, ("notes", self.id), self.text)

    def reverted(self, file: Path) -> str:
        return _changed(file, ("notes", self.id), None)


AnyEdit = AllowRule | RaiseTier | AddCommand | AddNote
