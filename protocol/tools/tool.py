"""What every tool declares. Its fields are its arguments, and its docstring is sent to the model."""

import json
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta

from protocol.states import Effect
from protocol.tools.display import NOTHING_FOUND, CallDisplay, Changed, Found, Printed

Text = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=1)]
Kind = Literal["read", "search", "edit", "execute", "think", "fetch", "other"]
Data = Mapping[str, Any]
"""A call's arguments or result, as journaled. Neither is validated, and a model wrote the arguments."""


class Tool(
    msgspec.Struct,
    frozen=True,
    rename={
        "ignore_case": "ignoreCase",
        "files_only": "filesOnly",
        "dry_run": "dryRun",
        "include_tests": "includeTests",
    },
):
    name: ClassVar[str]
    effect: ClassVar[Effect] = Effect.READ
    availability: ClassVar[Literal["default", "optional", "internal"]] = "default"
    """An optional tool is offered if the `tools` setting lists it. An internal one cannot be listed."""

    # For the policy.
    has_path: ClassVar[bool] = False
    """The tool's `path` argument is the one file or folder that it works on."""
    searches: ClassVar[bool] = False
    """The tool reads everything below its `path`."""
    quotes: ClassVar[tuple[str, str] | None] = None
    """If its result quotes files: the list that holds the quotes, and the field that names each file."""
    asks_by_default: ClassVar[bool] = False
    """The tool asks even at a level that lets edits run, except at `commands-only`."""
    permission_names: ClassVar[tuple[str, ...]] = ()
    """The tool's names in the `permissions` setting, if they differ from `name`."""
    also_ruled_as: ClassVar[tuple[str, ...]] = ()
    """The other tools whose rules also apply to this one."""

    # For clients.
    verb: ClassVar[str] = ""
    kind: ClassVar[Kind] = "other"
    approval_question: ClassVar[str] = ""
    subject_argument: ClassVar[str] = "path"

    @property
    def named_path(self) -> str | None:
        return getattr(self, "path", None) if self.has_path else None

    def with_paths(self, renamed: Callable[[str], str]) -> dict[str, Any]:
        """Returns the arguments that name files, with each file under its other name."""
        return {} if self.named_path is None else {"path": renamed(self.named_path)}

    @property
    def permission_subjects(self) -> list[str] | None:
        """The texts that a permission's pattern is matched against, if not its path."""
        return None

    @classmethod
    def effect_of(cls, arguments: Data) -> Effect:
        return cls.effect

    @classmethod
    def subject(cls, arguments: Data, preview: str) -> str:
        """The full text of what an approval of this call is about."""
        return str(arguments.get(cls.subject_argument) or json.dumps(arguments))

    @classmethod
    def location(cls, arguments: Data) -> tuple[str, int | None] | None:
        """The file and line that an editor can open."""
        path = arguments.get("path")
        is_a_file = cls.has_path and cls.kind == "edit" and isinstance(path, str)
        return (str(path), None) if is_a_file else None

    @classmethod
    def text(cls, arguments: Data, result: Data) -> str:
        """Writes a result for the model. Errors and images do not come here."""
        return as_fields(result)

    @classmethod
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        """Chooses how clients show a call. `result` is empty until it ends, and only `output` if imported."""
        if "output" in result:
            return Printed(str(result["output"]))
        return Found(str(result["content"])) if "content" in result else None


def as_fields(result: Data) -> str:
    """Writes each field that has a value as `name: value`, with nothing escaped."""
    lines = []
    for name, value in result.items():
        if isinstance(value, list):
            items = (as_fields(item) if isinstance(item, dict) else str(item) for item in value)
            lines += [f"{name}:", *(f"- {item}" for item in items)] if value else []
        elif isinstance(value, dict):
            lines += [f"{name}:", textwrap.indent(as_fields(value), "  ")]
        elif value not in (None, ""):
            separator = "\n" if "\n" in str(value) else " "
            lines.append(f"{name}:{separator}{value}")
    return "\n".join(lines) or "(no output)"


def as_listing(lines: Iterable[str], result: Data) -> str:
    more = "\n[There are more. Narrow it down.]" if result.get("truncated") else ""
    return ("\n".join(lines) or NOTHING_FOUND) + more


def changed(result: Data, content: str | None = None) -> CallDisplay:
    """The display of a tool that writes files."""
    if "output" in result and content is None:
        return Printed(str(result["output"]))
    return Changed(str(result.get("diff", "")), content, tuple(result.get("syntaxErrors", ())))


def files_in(diff: str) -> str:
    return ", ".join(dict.fromkeys(re.findall(r"(?m)^(?:--- a|\+\+\+ b)/(.*)", diff)))
