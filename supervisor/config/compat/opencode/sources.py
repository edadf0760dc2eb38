"""Finding and parsing the files. A Markdown command or agent comes out as JSON that says the same."""

import dataclasses
import functools
import json
import os
import plistlib
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal
from xml.parsers.expat import ExpatError

from protocol.errors import Refusal
from supervisor.config.compat.opencode import subfolders
from supervisor.config.compat.opencode.key_lines import KeyPath, Position, in_json, in_yaml, line_of, spelled
from supervisor.config.compat.places import config_folder, user_folder
from supervisor.config.files import JsonFile, mistake, read_inside, read_text

Scope = Literal["own", "user", "project"]
"""Whose file it is: in our config folder, in the user's OpenCode config, or in a repository."""
Reach = Literal["whole", "on_the_way", "above", "below"]
"""How much of a file applies.

- `whole`: all of it.
- `on_the_way`: what needs no trust. It is in a subfolder between the root and where the session was started.
- `above`: its restrictions. It is in a folder above the project, and could be anyone's.
- `below`: its restrictions, below its own folder. It is in any other subfolder.
"""

MANAGED = (Path("/etc/opencode"), Path("/Library/Application Support/opencode"))
MANAGED_PREFERENCES = Path("/Library/Managed Preferences")
AGENT_KEYS = ("mode", "agent", "agents")
"""The keys under which agents are defined, oldest first."""
PLACEHOLDER = re.compile(r"\{(env|file):([^}]+)\}")
_NAMES = ("opencode.json", "opencode.jsonc")
_BODIES = {"command": "template", "agent": "prompt"}
_KINDS = {"command": "command", "mode": "agent", "agent": "agent"}
"""What the Markdown files in a folder of this name, or of its plural, define."""
# People write `description: Use when: …`, which OpenCode takes although YAML does not.
_UNQUOTED = re.compile(r"""(?m)^(\w+): +([^\s"'|>{\[].*: .*)$""")


@dataclasses.dataclass(frozen=True)
class Source:
    file: JsonFile
    scope: Scope
    is_markdown: bool = False
    problem: str | None = None
    """Why a Markdown file or another subfolder's file is unreadable. That spoils only what it governs."""
    positions: tuple[Position, ...] = ()
    reach: Reach = "whole"
    subfolder: str = ""
    above: Path | None = None
    """The folder above the project that the file belongs to, if it is in one."""
    is_accepted: bool = False
    """The user has accepted this very file, so it needs no trust."""

    def place(self, key: KeyPath) -> str:
        return f"{self.file.path}, line {line_of(self.positions, key)}, key {spelled(key)}"


def folders(environment: Mapping[str, str], project: Path | None, start: str) -> list[tuple[Path, Scope]]:
    """Lists the folders that can hold slash commands, agents and skills. Later wins."""
    found: list[tuple[Path | None, Scope]] = [
        (config_folder(environment, "opencode"), "user"),
        (user_folder(environment, ".opencode"), "user"),
        *((project and project / name / ".opencode", "project") for name in _on_the_way(start)),
        (_path_in_variable(environment, "OPENCODE_CONFIG_DIR"), "user"),
        *((folder, "user") for folder in MANAGED),
    ]
    return [(folder, scope) for folder, scope in found if folder and os.path.isdir(folder)]


def _on_the_way(start: str) -> list[str]:
    """The root, as an empty name, and each subfolder down to `start`."""
    parts = Path(start).parts
    return ["/".join(parts[:depth]) for depth in range(len(parts) + 1)]


def _path_in_variable(environment: Mapping[str, str], variable: str) -> Path | None:
    name = environment.get(variable, "").strip()
    return Path(environment.get("PWD", "/"), name) if name else None


def of_opencode(environment: Mapping[str, str], project: Path | None, start: str) -> Iterator[Source]:
    """Yields all of OpenCode's files. Later wins. `start` is the subfolder in which the session began."""
    config = config_folder(environment, "opencode")
    in_home = user_folder(environment, ".opencode")
    yield from _json_files([config and config / "config.json"], "user")
    yield from _in_a_config_folder(config, "user")
    yield from _json_files([_path_in_variable(environment, "OPENCODE_CONFIG")], "user")
    for parent in reversed(project.parents) if project else ():
        if parent != config:
            yield from _from_above(_in_a_folder(parent, "user"), parent)
        if parent / ".opencode" != in_home:
            yield from _from_above(_in_a_config_folder(parent / ".opencode", "user"), parent)
    for name in _on_the_way(start) if project else ():
        found = _in_a_folder(project and project / name, "project", project)
        yield from _with_reach(found, "on_the_way" if name else "whole", name)
    yield from _in_a_config_folder(in_home, "user")
    for name in _on_the_way(start) if project else ():
        found = _in_a_config_folder(project and project / name / ".opencode", "project", project)
        yield from _with_reach(found, "on_the_way" if name else "whole", name)
    yield from _in_a_config_folder(_path_in_variable(environment, "OPENCODE_CONFIG_DIR"), "user")
    if text := environment.get("OPENCODE_CONFIG_CONTENT", "").strip():
        yield _from_json(Path("OPENCODE_CONFIG_CONTENT"), text, "user")
    if text := environment.get("OPENCODE_PERMISSION", "").strip():
        key = "permissions" if text.startswith("[") else "permission"
        yield _from_json(Path("OPENCODE_PERMISSION"), f'{{"{key}": {text}}}', "user")
    for folder in MANAGED:
        yield from _in_a_config_folder(folder, "user")
    yield from _managed_preferences(environment)
    if project:
        yield from _in_other_subfolders(project, start)


def _in_other_subfolders(project: Path, start: str) -> Iterator[Source]:
    for name in subfolders.with_config(project):
        if name in _on_the_way(start):
            continue
        folder = project / name
        try:
            found = [
                *_in_a_folder(folder, "project", project),
                *_in_a_config_folder(folder / ".opencode", "project", project),
            ]
        except Refusal as refusal:
            found = [Source(JsonFile(folder), "project", problem=refusal.message)]
        yield from _with_reach(found, "below", name)


def _from_above(found: Iterable[Source], folder: Path) -> Iterator[Source]:
    return (dataclasses.replace(source, reach="above", above=folder) for source in found)


def _with_reach(found: Iterable[Source], reach: Reach, subfolder: str) -> Iterator[Source]:
    return (dataclasses.replace(source, reach=reach, subfolder=subfolder) for source in found)


def _in_a_folder(folder: Path | None, scope: Scope, project: Path | None = None) -> Iterator[Source]:
    return _json_files([folder and folder / name for name in _NAMES], scope, project)


def _in_a_config_folder(folder: Path | None, scope: Scope, project: Path | None = None) -> Iterator[Source]:
    if folder and os.path.isdir(folder):
        yield from _in_a_folder(folder, scope, project)
        yield from in_markdown(folder, scope, project)


def _managed_preferences(environment: Mapping[str, str]) -> Iterator[Source]:
    """An organisation's settings on macOS. Those for one user replace those for the machine."""
    places = (MANAGED_PREFERENCES / environment.get("USER", ""), MANAGED_PREFERENCES)
    path = next(filter(os.path.isfile, (folder / "ai.opencode.managed.plist" for folder in places)), None)
    if path is None:
        return
    try:
        values = plistlib.loads(path.read_bytes())
    except (OSError, ValueError, ExpatError) as error:
        raise mistake(path, f"this property list cannot be read ({error})") from None
    yield _from_json(path, json.dumps(values, default=str), "user")


def _text(path: Path, scope: Scope, project: Path | None) -> str:
    if scope == "project" and project and not Path(os.path.realpath(path)).is_relative_to(project):
        raise mistake(path, "it is a link to something outside the project")
    return read_text(path)


def _json_files(paths: list[Path | None], scope: Scope, project: Path | None = None) -> Iterator[Source]:
    for path in filter(None, paths):
        text = _text(path, scope, project) if os.path.isfile(path) else ""
        if text.strip():
            yield _from_json(path, text, scope)


def _from_json(path: Path, text: str, scope: Scope) -> Source:
    return Source(_parsed(path, text), scope, positions=in_json(text))


@functools.lru_cache(256)
def _parsed(path: Path, text: str) -> JsonFile:
    import pyjson5

    try:
        values = pyjson5.decode(text)
    except pyjson5.Json5DecoderException as error:
        problem, _, rest = str(error.message).partition(" near ")
        line = text.count("\n", 0, int(re.split(r"\D", f"0{rest}")[0])) + 1
        problem = re.sub(r"b'(.*?)'", r"\1", problem.removesuffix(" starting"))
        raise mistake(f"{path}, line {line}", f"this is not valid JSON with comments ({problem})") from None
    if not isinstance(values, dict):
        raise mistake(f"{path}, line 1", "it must hold one JSON object")
    values = in_any_case(values)
    values.pop("$schema", None)
    return JsonFile(path, text, values)


def in_markdown(folder: Path, scope: Scope, project: Path | None = None) -> Iterator[Source]:
    for folder_name, kind in _KINDS.items():
        if scope == "own" and folder_name == "mode":
            continue  # Only OpenCode has this older name for agents.
        for parent in filter(os.path.isdir, (folder / folder_name, folder / f"{folder_name}s")):
            for path in sorted(parent.rglob("*.[mM][dD]")):
                name = path.relative_to(parent).with_suffix("").as_posix()
                try:
                    text = _text(path, scope, project)
                    fields, content, positions = _parsed_markdown(path, text)
                except Refusal as refusal:
                    yield Source(JsonFile(path, "", {kind: {name: {}}}), scope, True, refusal.message)
                    continue
                implied = {"mode": "primary"} if folder_name == "mode" else {}
                values = {kind: {name: implied | fields | {_BODIES[kind]: content}}}
                yield Source(JsonFile(path, text, values), scope, True, positions=positions)


def front_matter(path: Path, text: str) -> tuple[dict[str, Any], str]:
    """Returns a Markdown file's front matter fields, and the text below them."""
    fields, body, _ = _parsed_markdown(path, text)
    return fields, body


@functools.lru_cache(1024)
def _parsed_markdown(path: Path, text: str) -> tuple[dict[str, Any], str, tuple[Position, ...]]:
    import yaml
    from frontmatter.default_handlers import YAMLHandler

    handler = YAMLHandler()
    whole = text.strip()
    if not handler.detect(whole):
        return {}, whole, ()
    try:
        head, body = handler.split(whole)
    except ValueError:
        raise mistake(f"{path}, line 1", "the front matter has no closing `---`") from None
    first_line = text.count("\n", 0, text.find(head)) + 1
    try:
        quoted = _UNQUOTED.sub(lambda line: f"{line[1]}: {json.dumps(line[2], ensure_ascii=False)}", head)
        # An alias can make a few lines stand for gigabytes.
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(quoted, yaml.SafeLoader)):
            raise mistake(path, "the front matter has an alias. Put quotes around a `*`")
        fields = _with_plain_texts(yaml.safe_load(quoted) or {})
        positions = in_yaml(quoted, first_line)
    # PyYAML lets the last two out for a value that does not fit its tag, such as `!!bool a`.
    except (yaml.YAMLError, RecursionError, ValueError, LookupError, AttributeError) as error:
        mark = getattr(error, "problem_mark", None)
        line = first_line + (mark.line if mark else 0)
        problem = getattr(error, "problem", None) or "it cannot be read"
        raise mistake(f"{path}, line {line}", f"the front matter is not valid YAML ({problem})") from None
    if not isinstance(fields, dict):
        raise mistake(f"{path}, line 2", "the front matter must be lines of `name: value`")
    given = {name: value for name, value in fields.items() if value is not None}
    return in_any_case(given), body.strip(), positions


def _with_plain_texts(value: Any) -> Any:
    """In YAML a key can be a number or a date, and an escaped emoji comes out as two surrogates."""
    match value:
        case str():
            return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        case list():
            return list(map(_with_plain_texts, value))
        case dict():
            return {_with_plain_texts(str(key)): _with_plain_texts(item) for key, item in value.items()}
    return value


def in_any_case(fields: dict[str, Any]) -> dict[str, Any]:
    """Lowers capitalized keys, so that `Permission:` is not overlooked."""
    return {
        name.lower() if name.istitle() or name.isupper() else name: value for name, value in fields.items()
    }


def filled(
    value: Any, source: Source, environment: Mapping[str, str], warnings: list[str] | None = None
) -> Any:
    """Replaces each `{env:NAME}` and `{file:PATH}`. The text that they bring in is not expanded again.

    With `warnings`, a missing file counts as empty. Without them, it is refused.
    """

    def fill(found: re.Match[str]) -> str:
        if found[1] == "env":
            return environment.get(found[2], "")
        path = referenced(found[2], source, environment)
        if not os.path.isfile(path):
            if warnings is None:
                raise mistake(source.file.line_of(found[0]), f"there is no file {path}")
            warnings.append(
                f"{source.file.line_of(found[0])}: there is no file {path}, so it counts as empty."
            )
        return read_text(path).strip()

    match value:
        case str() if not source.is_markdown:
            return PLACEHOLDER.sub(fill, value)
        case list():
            return [filled(item, source, environment, warnings) for item in value]
        case dict():
            return {
                filled(key, source, environment, warnings): filled(item, source, environment, warnings)
                for key, item in value.items()
            }
    return value


def referenced(name: str, source: Source, environment: Mapping[str, str]) -> Path:
    if name.startswith("~/"):
        return user_folder(environment, name[2:]) or Path(name)
    return Path(environment.get("PWD", "/"), source.file.path.parent, name)


def referenced_text(value: Any, source: Source, project: Path) -> str:
    """Returns the text of the project's files that `value` refers to, so that trust can cover it too."""
    names = (name for kind, name in PLACEHOLDER.findall(json.dumps(value, default=str)) if kind == "file")
    return "".join(read_inside(source.file.path.parent / name, project) for name in names)
