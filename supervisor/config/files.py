"""Reading and writing our JSON files. A mistake in one is reported with its file, line and key."""

import contextlib
import dataclasses
import difflib
import json
import os
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from protocol.bounded_json import NESTING_LIMIT, depth_of
from protocol.errors import Code, Refusal
from protocol.frames import MIB
from protocol.text import decode
from supervisor.base.storage import make_folder, replace_file, writing_to
from supervisor.config import comments

FORMAT = 1
FILE_LIMIT = MIB

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class JsonFile:
    path: Path
    text: str = ""
    values: dict[str, Any] = dataclasses.field(default_factory=dict)

    def place(self, key: str) -> str:
        """Names the file and line of a dotted key, such as `provider.maxRetries`."""
        if not key:
            return str(self.path)
        position = 0
        for name in re.findall(r"[^.\[\]\d][^.\[\]]*", key):
            spellings = json.dumps(name, ensure_ascii=False), f"\n{name}:"  # In JSON, or in front matter.
            position = max(position, *(self.text.find(spelling, position) + 1 for spelling in spellings))
        return f"{self.path}, line {self.text.count(chr(10), 0, position) + 1}, key {key}"

    def line_of(self, piece: str) -> str:
        return f"{self.path}, line {self.text.count(chr(10), 0, max(self.text.find(piece), 0)) + 1}"

    def convert(self, kind: type[T]) -> T:
        try:
            return msgspec.convert(self.values, kind)
        except msgspec.ValidationError as error:
            problem, key = split_error(error)
            raise mistake(self.place(key), problem) from None


def split_error(error: msgspec.ValidationError) -> tuple[str, str]:
    problem, _, key = str(error).partition(" - at `$.")
    return problem, key.removesuffix("`")


def mistake(place: object, problem: str) -> Refusal:
    return Refusal(Code.BAD_CONFIG, f"{place}: {problem.rstrip('.')}. Correct it and try again.")


def read_text(path: Path, limit: int = FILE_LIMIT, *, may_guess: bool = False) -> str:
    """Returns the file's text, or "" if there is no such file."""
    try:
        if not path.is_file():
            return ""
        if path.stat().st_size > limit:
            raise mistake(path, f"the file is over the limit of {limit // MIB} MiB")
        return text_from(path, path.read_bytes(), may_guess=may_guess)
    except OSError as error:
        raise mistake(path, f"cannot read it ({error.strerror})") from None


def text_from(path: Path, content: bytes, *, may_guess: bool = False) -> str:
    """Decodes a file. Set `may_guess` only for prose: in a rule, one wrong character changes what runs."""
    decoded = decode(content)
    text = normalize_newlines(decoded.stored)
    if decoded.is_binary or not (decoded.is_guess or decoded.is_exactly(content)):
        raise mistake(path, "the file is binary or damaged, or is UTF-16 without a BOM. Save it as UTF-8")
    doubtful = re.search(r"[^\x00-\x7f]", text) if decoded.is_guess and not may_guess else None
    if doubtful:
        line = text.count("\n", 0, doubtful.start()) + 1
        raise mistake(f"{path}, line {line}", "the file is not saved as UTF-8, so a letter here is in doubt")
    return text


def normalize_newlines(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)


def read_inside(path: Path, root: Path, *, trimmed: bool = True, may_guess: bool = False) -> str:
    """Reads a file, or returns "" if it is a link to something outside `root`."""
    target = Path(os.path.realpath(path))
    text = read_text(target, may_guess=may_guess) if target.is_relative_to(root) else ""
    return text.strip() if trimmed else text


def read_json(path: Path) -> JsonFile:
    return json_from(path, read_text(path))


def json_from(path: Path, text: str) -> JsonFile:
    """Parses one of our own files, which may have comments and a version."""
    file = parse_json(path, comments.as_plain_json(text))
    version = file.values.pop("version", FORMAT)
    if version != FORMAT:
        raise mistake(file.place("version"), f"this TinyHarness reads version {FORMAT}, not {version!r}")
    return file


def parse_json(path: Path, text: str) -> JsonFile:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for key, value in pairs:
            if values.setdefault(key, value) != value:
                raise mistake(JsonFile(path, text).place(key), "it is given twice, with different values")
        return values

    try:
        values = json.loads(text, object_pairs_hook=without_repeats) if text.strip(" \t\r\n") else {}
        if "\\ud" in text.lower():  # JavaScript leaves a lone surrogate where it cuts an emoji.
            values = json.loads(json.dumps(values, ensure_ascii=False).encode(errors="replace"))
    except json.JSONDecodeError as error:
        raise mistake(f"{path}, line {error.lineno}", f"this is not valid JSON ({error.msg})") from None
    except (RecursionError, ValueError):
        raise mistake(path, "it is nested too deeply, or holds an endless number") from None
    if not isinstance(values, dict):
        raise mistake(f"{path}, line 1", "it must hold one JSON object")
    if depth_of(values) > NESTING_LIMIT:
        raise mistake(path, f"it is nested too deeply, over {NESTING_LIMIT} levels")
    return JsonFile(path, text, values)


def json_text(values: dict[str, Any], replacing: Path | None = None) -> str:
    """The text keeps the comments of the file that it is `replacing`."""
    text = json.dumps({"version": FORMAT, **values}, indent=2, ensure_ascii=False) + "\n"
    with contextlib.suppress(Refusal):  # A file that cannot be read is replaced whole.
        present = read_text(replacing) if replacing else ""
        if replacing and comments.comments_in(present):
            is_empty = not json_from(replacing, present).text.strip()
            return (
                f"{present.rstrip()}\n{text}" if is_empty else comments.with_values(present, json.loads(text))
            )
    return text


def save(path: Path, content: str | bytes) -> str:
    """Writes the file, making any missing folders. Returns its path for display."""
    with writing_to(path):
        make_folder(path.parent)
    replace_file(path, content.encode() if isinstance(content, str) else content)
    return str(path)


def write_json(path: Path, values: dict[str, Any]) -> None:
    save(path, json_text(values, path))


def text_diff(name: object, before: str, after: str) -> str:
    lines = difflib.unified_diff(
        before.splitlines(), after.splitlines(), f"a/{name}", f"b/{name}", n=2, lineterm=""
    )
    return "".join(f"{line}\n" for line in lines)
