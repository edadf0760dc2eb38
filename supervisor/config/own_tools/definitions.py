"""The tools that some folders define. One that cannot be understood is named, and spoils no other."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec

from protocol.added_tools import Access, AddedTool
from protocol.errors import Refusal
from protocol.settings import Seconds
from protocol.tools.added import OWN_PREFIX
from protocol.tools.tool import Text
from supervisor.config.files import FILE_LIMIT, JsonFile, json_from, mistake, text_from
from supervisor.config.own_tools import signatures
from supervisor.config.own_tools.folders import Folder

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,59}")
_DESCRIPTION_CHARACTERS = 4000


class _Manifest(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    description: Text
    command: tuple[Annotated[str, msgspec.Meta(pattern=r"\A[^\x00]*\Z")], ...] = ()
    parameters: dict[str, Any] = {}
    access: tuple[Access, ...] | Access = "read"
    timeout_sec: Seconds = 120


class Definition(NamedTuple):
    tool: AddedTool
    folder: Folder
    file: str
    """The Python file, or the manifest."""
    command: tuple[str, ...]
    """Empty for a Python function."""
    seconds: float


class Found(NamedTuple):
    by_name: dict[str, Definition]
    problems: list[str]


def in_folders(folders: Iterable[Folder]) -> Found:
    """Where two tools have one name, the first is used."""
    found = Found({}, [])
    for folder in folders:
        found.problems.extend(folder.problems)
        at_the_top = [name for name in folder.hashes if "/" not in name and not name.startswith("_")]
        manifests = [name for name in at_the_top if name.lower().endswith(".json")]
        with_a_manifest = set(map(_stem, manifests))
        scripts = [name for name in at_the_top if name.lower().endswith(".py")]
        for name in (*manifests, *(name for name in scripts if _stem(name) not in with_a_manifest)):
            try:
                definition = (
                    _from_a_manifest(folder, name) if name in manifests else _from_python(folder, name)
                )
            except Refusal as refusal:
                found.problems.append(refusal.message)
                continue
            first = found.by_name.setdefault(definition.tool.name, definition)
            if first is not definition:
                found.problems.append(
                    f"{folder.path / name}: {first.folder.path / first.file} has that name."
                )
    return found


def names_in(folders: Sequence[Folder]) -> set[str]:
    """The tools' names in lower case, and their files' names, which stand for a tool while it is broken."""
    tools = (own.tool.own_name.lower() for own in in_folders(folders).by_name.values())
    files = (_stem(name) for folder in folders for name in folder.hashes if "/" not in name)
    return {*tools, *files}


def _stem(name: str) -> str:
    return (name.rpartition(".")[0] or name).lower()


def _content(folder: Folder, name: str) -> bytes:
    content = folder.content(name)
    if len(content) > FILE_LIMIT:
        raise mistake(folder.path / name, "it is over 1 MiB. Move its data into another file")
    return content


def _from_python(folder: Folder, name: str) -> Definition:
    path = folder.path / name
    try:
        described = signatures.describe(path, _content(folder, name))
    except RecursionError:
        raise mistake(path, "a type is nested too deeply") from None
    manifest = JsonFile(path, values=described.manifest).convert(_Manifest)
    return _definition(folder, name, described.function, manifest, ())


def _from_a_manifest(folder: Folder, name: str) -> Definition:
    path = folder.path / name
    manifest = json_from(path, text_from(path, _content(folder, name))).convert(_Manifest)
    beside = [other for other in folder.hashes if other != name and _stem(other) == _stem(name)]
    if not manifest.command and len(beside) != 1:
        raise mistake(path, "give its `command`, or put one program with the same name beside it")
    command = manifest.command or (f"./{beside[0]}",)
    program = command[0].removeprefix("./")
    if program in folder.hashes and re.match(rb"#![^\n]*\r\n|\xef\xbb\xbf#!", folder.content(program)):
        raise mistake(
            folder.path / program, "a script cannot start with a BOM or CRLF line ends. Save it with LF"
        )
    return _definition(folder, name, path.stem, manifest, command)


def _definition(
    folder: Folder, file: str, name: str, manifest: _Manifest, command: tuple[str, ...]
) -> Definition:
    if not _NAME.fullmatch(name):
        raise mistake(folder.path / file, "a tool's name has up to 60 ASCII letters, digits, `_` and `-`")
    declared = (manifest.access,) if isinstance(manifest.access, str) else manifest.access
    access = tuple(sorted(set(declared) - {"read"}))
    description = manifest.description[:_DESCRIPTION_CHARACTERS]
    tool = AddedTool(OWN_PREFIX + name, "", name, description, manifest.parameters, access)
    return Definition(tool, folder, file, command, manifest.timeout_sec)
