"""All that a proposal can change. There is no way here to a grant, the network, a hook or any code."""

from pathlib import Path
from typing import Any

import msgspec

from protocol.home import Home
from protocol.settings import Tier
from supervisor.config import notes
from supervisor.config.files import json_text, read_json, read_text


class Edit(msgspec.Struct, frozen=True, tag=True):
    """To one file. `made` and `unmade` take its present text, so whatever else has changed in it stays."""

    def file(self, home: Home) -> Path:
        raise NotImplementedError

    def made(self, file: Path) -> str:
        raise NotImplementedError

    def unmade(self, file: Path) -> str:
        """Empty if the file is to go."""
        raise NotImplementedError

    def present(self, file: Path) -> str:
        return json_text(read_json(file).values)

    def would_overwrite(self, file: Path) -> bool:
        """Something that the user has put there since it was drafted."""
        return False

    def is_made(self, home: Home) -> bool:
        file = self.file(home)
        return self.made(file) == self.present(file)


def _changed(file: Path, keys: tuple[str, ...], value: Any) -> str:
    """With None, the key goes, and so does each block that is then empty."""

    def within(block: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
        key = next((each for each in block if each.lower() == keys[0].lower()), keys[0])
        inner = within(block.get(key, {}), keys[1:]) if keys[1:] else value
        return block | {key: inner} if inner else {name: each for name, each in block.items() if name != key}

    return json_text(within(read_json(file).values, keys))


def _at(file: Path, keys: tuple[str, ...]) -> Any:
    found: Any = read_json(file).values
    for key in keys:
        found = next((each for name, each in (found or {}).items() if name.lower() == key.lower()), None)
    return found


class OfAProfile(Edit, frozen=True):
    profile: str

    def file(self, home: Home) -> Path:
        return home.profile(self.profile) / "config.json"


class AllowRule(OfAProfile, frozen=True):
    rule: str

    def made(self, file: Path) -> str:
        return _changed(
            file, ("rules", "allow"), list(dict.fromkeys([*(_at(file, ("rules", "allow")) or ()), self.rule]))
        )

    def unmade(self, file: Path) -> str:
        return _changed(
            file,
            ("rules", "allow"),
            [each for each in _at(file, ("rules", "allow")) or () if each != self.rule],
        )


class RaiseTier(OfAProfile, frozen=True):
    tier: Tier
    before: dict[str, Any]
    after: dict[str, Any]

    def would_overwrite(self, file: Path) -> bool:
        present = _at(file, ("modelSystem", "coders", self.tier)) or {}
        return bool(present.get("model") != self.before["model"])

    def made(self, file: Path) -> str:
        return _changed(file, ("modelSystem", "coders", self.tier), self.after)

    def unmade(self, file: Path) -> str:
        return _changed(file, ("modelSystem", "coders", self.tier), self.before)


class AddCommand(OfAProfile, frozen=True):
    name: str
    text: str

    def file(self, home: Home) -> Path:
        return home.profile(self.profile) / "commands" / f"{self.name}.md"

    def present(self, file: Path) -> str:
        return read_text(file)

    def would_overwrite(self, file: Path) -> bool:
        return file.exists() or file.is_symlink()

    def made(self, file: Path) -> str:
        return f"{self.text}\n"

    def unmade(self, file: Path) -> str:
        return ""


class AddNote(Edit, frozen=True):
    project_key: str
    id: str
    text: str

    def file(self, home: Home) -> Path:
        return notes.own_file(home, self.project_key)

    def made(self, file: Path) -> str:
        return _changed(file, ("notes", self.id), self.text)

    def unmade(self, file: Path) -> str:
        return _changed(file, ("notes", self.id), None)


AnyEdit = AllowRule | RaiseTier | AddCommand | AddNote
