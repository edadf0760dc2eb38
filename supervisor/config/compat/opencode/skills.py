"""`SKILL.md` folders. The model is told their names and descriptions, and loads one when it needs it."""

import functools
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from protocol.errors import Refusal
from protocol.home import Home
from protocol.settings import PermissionRule
from protocol.tools.outcome import ToolError
from protocol.tools.skill import Skill
from supervisor.base.wording import one_line
from supervisor.config.compat.opencode import sources
from supervisor.config.compat.places import config_folder, user_folder
from supervisor.config.files import mistake, read_inside
from supervisor.policy.permissions import governs, matches

DESCRIPTION_CHARACTERS = 1024
FILE_CHARACTERS = 100_000
FILES_LISTED = 50
DEPTH = 3
_SHARED = (".claude/skills", ".agents/skills")


class SkillFile(NamedTuple):
    file: Path
    description: str
    id: str
    """The name of its folder, before any link is followed."""

    @property
    def folder(self) -> Path:
        return self.file.parent


class Skills:
    def __init__(
        self,
        home: Home,
        environment: Mapping[str, str],
        project: Path | None,
        extra_paths: Sequence[str],
        *,
        start: str,
        wanted: bool,
    ) -> None:
        self._project = project
        self.problems: list[str] = []
        folders: list[tuple[Path | None, sources.Scope]] = []
        if wanted:
            # The shared folders are read only for a user of OpenCode, which reads them too.
            opencode = config_folder(environment, "opencode")
            if opencode and os.path.isdir(opencode):
                folders += [(user_folder(environment, name), "user") for name in _SHARED]
            folders += [(project and project / name, "project") for name in _SHARED]
            for folder, scope in sources.folders(environment, project, start):
                folders += [(folder / "skill", scope), (folder / "skills", scope)]
            for name in extra_paths:
                if name.startswith("~/"):
                    folders.append((user_folder(environment, name[2:]), "user"))
                else:
                    folders.append(
                        (Path(project or "/", name), "user" if name.startswith("/") else "project")
                    )
        self._folders = [*folders, (home.profile() / "skills", "own")]

    def _files(self) -> Iterator[tuple[Path, Path]]:
        """Yields each `SKILL.md` with the folder that a link must not lead out of."""
        for folder, scope in self._folders:
            if folder and os.path.isdir(folder):
                root = self._project if scope == "project" and self._project else Path("/")
                for depth in range(1, DEPTH + 1):
                    found = folder.glob("*/" * depth + "[sS][kK][iI][lL][lL].[mM][dD]")
                    yield from (
                        (file, root)
                        for file in sorted(found)
                        if scope != "project" or _is_in_a_skill_folder(file, root)
                    )

    @property
    def exist(self) -> bool:
        return any(self._files())

    @functools.cached_property
    def by_name(self) -> dict[str, SkillFile]:
        known = {}
        for file, root in self._files():
            try:
                fields, _ = sources.front_matter(file, read_inside(file, root, may_guess=True))
                description = one_line(str(fields.get("description", "")), DESCRIPTION_CHARACTERS)
                if not description:
                    raise mistake(file, "a skill needs a `description` in its front matter")
                name = one_line(str(fields.get("name", file.parent.name)), 64)
                known[name] = SkillFile(file.resolve(), description, file.parent.name)
            except Refusal as refusal:
                self.problems.append(refusal.message)
        return known

    def with_skill_names(self, rules: tuple[PermissionRule, ...]) -> tuple[PermissionRule, ...]:
        """Adds a skill's name to each rule on its folder. OpenCode 2 uses the folder; the model, the name."""
        extended = []
        for rule in rules:
            extended.append(rule)
            if rule.pattern != "*" and "/" not in rule.tool and governs(rule.tool, Skill.name):
                extended += [
                    PermissionRule(Skill.name, name, rule.action)
                    for name, skill in self.by_name.items()
                    if matches(skill.id, rule.pattern) and not matches(name, rule.pattern)
                ]
        return tuple(extended)

    def load(self, tool: Skill) -> dict[str, Any]:
        if (skill := self.by_name.get(tool.skill)) is None:
            raise ToolError(f"There is no skill {tool.skill[:80]!r}.")
        is_main = tool.file == Skill("any").file
        try:
            file = skill.file if is_main else skill.folder / tool.file
            text = read_inside(file, skill.folder, may_guess=True)
        except Refusal as refusal:
            raise ToolError(refusal.message) from None
        if not text:
            raise ToolError(f"The skill has no file {tool.file[:200]!r}, or it is empty.")
        if len(text) > FILE_CHARACTERS:
            raise ToolError(f"{tool.file} is over the limit of {FILE_CHARACTERS} characters.")
        if not is_main:
            return {"content": text}
        others = (
            str(path.relative_to(skill.folder)) for path in skill.folder.rglob("[!.]*") if path.is_file()
        )
        listed = sorted(name for name in itertools.islice(others, FILES_LISTED) if name != skill.file.name)
        return {"content": sources.front_matter(skill.file, text)[1], "files": listed}


def _is_in_a_skill_folder(file: Path, project: Path) -> bool:
    """A link must not make a skill of some other folder, whose files the model could then read unasked."""
    real = Path(os.path.realpath(file))
    return real.is_relative_to(project) and "skill" in str(real.parent.relative_to(project)).lower()
