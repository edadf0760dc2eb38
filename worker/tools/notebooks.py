"""A Jupyter notebook as text, which can be read and edited like any file's.

Each cell, and each cell's output, is a section under a marker line. Pictures are only named.
"""

import base64
import contextlib
import functools
import hashlib
import json
import re
from typing import Any

import msgspec

from protocol.terminal_output import as_left_on_a_screen
from protocol.text import with_lf
from protocol.tools.outcome import ToolError

Cell = dict[str, Any]

HOW_TO_EDIT = (
    "Edit this text as it is shown. A line `<<cell: code>>` or `<<cell: markdown>>` begins a new cell. "
    "A cell that you change loses its output."
)
_OUTPUT_CHARACTERS = 2000
_PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_MARKER = re.compile(r"(?m)^<<(?:cell ?(\d{0,9}): (code|markdown|raw)|output of cell (\d{1,9}))>>$\n?")
# Such a line within a section gets one more backslash, so that it is never taken for a marker.
_LIKE_A_MARKER = re.compile(r"(?m)^(\\*<<(?:cell|output of cell).*>>[ \t]*)$")
_ESCAPED_MARKER = re.compile(r"(?m)^\\(\\*<<(?:cell|output of cell).*>>[ \t]*)$")
_WRONG_MARKER = re.compile(r"(?m)^<<(?:cell|output of cell).*>>[ \t]*$")
_EMPTY = '{\n "cells": [],\n "metadata": {},\n "nbformat": 4,\n "nbformat_minor": 5\n}\n'


class _Output(msgspec.Struct):
    text: str | list[str] = ""
    data: dict[str, Any] = {}
    ename: str = ""
    evalue: str = ""
    traceback: list[str] = []


class _Cell(msgspec.Struct):
    cell_type: str
    source: str | list[str] = ""
    outputs: list[_Output] = []


class _Notebook(msgspec.Struct):
    cells: list[_Cell]


def parse(name: str, stored: str | None) -> "Notebook | None":
    """Returns None for any other file, and for a damaged notebook, which is then read and edited as JSON."""
    if name.lower().endswith(".ipynb"):
        with contextlib.suppress(ValueError, msgspec.ValidationError, RecursionError):
            return Notebook(_EMPTY if stored is None else stored)
    return None


def is_in_cells(text: str) -> bool:
    return _MARKER.match(with_lf(text[:100]).lstrip()) is not None


class Notebook:
    def __init__(self, stored: str) -> None:
        self._stored = stored
        self._json = json.loads(stored)
        self._cells = msgspec.convert(self._json, _Notebook).cells
        self._pictures: list[str] = []
        self._sources = [_section(with_lf("".join(cell.source))) for cell in self._cells]
        self._outputs = [_section(self._output_text(cell)) if cell.outputs else "" for cell in self._cells]

    @functools.cached_property
    def text(self) -> str:
        sections = []
        for index, cell in enumerate(self._cells):
            kind = cell.cell_type if cell.cell_type in ("code", "markdown") else "raw"
            sections.append(f"<<cell {index + 1}: {kind}>>\n{self._sources[index]}")
            if self._outputs[index]:
                sections.append(f"<<output of cell {index + 1}>>\n{self._outputs[index]}")
        return "".join(sections)

    def picture(self, number: int) -> bytes:
        if not 1 <= number <= len(self._pictures):
            raise ToolError(f"There is no picture {number}. The notebook has {len(self._pictures)}.")
        try:
            return base64.b64decode(self._pictures[number - 1])
        except ValueError:
            raise ToolError(f"Picture {number} is damaged.") from None

    def _output_text(self, cell: _Cell) -> str:
        parts = []
        for output in cell.outputs:
            error = "\n".join(output.traceback) or (output.ename and f"{output.ename}: {output.evalue}")
            shown = "".join(output.text) or error or _joined(output.data.get("text/plain"))
            picture = next(filter(None, map(output.data.get, _PICTURE_TYPES)), None)
            if shown or not picture:
                parts.append(_shortened(as_left_on_a_screen(shown or f"[{', '.join(output.data)}]")))
            if picture:
                self._pictures.append(_joined(picture))
                parts.append(f"[picture {len(self._pictures)}]")
        return "\n".join(part.rstrip("\n") for part in parts)

    def stored_form_of(self, text: str) -> str:
        """Returns the JSON for an edited text. Whatever the text does not show or change is kept."""
        if text == self.text:
            return self._stored
        stray, *fields = _MARKER.split(with_lf(text))
        if stray.strip():
            raise ToolError(f"A notebook's text must begin with a cell's marker. {HOW_TO_EDIT}")
        sections = list(zip(fields[::4], fields[1::4], fields[2::4], fields[3::4], strict=True))
        _require_clear_markers(sections)
        outputs = {int(number): body for _, kind, number, body in sections if not kind}
        unused = dict(enumerate(self._json["cells"], 1))
        cells: list[Cell] = []
        for number, kind, _, body in sections:
            if kind:
                place = int(number or 0)
                old = unused.pop(place, None)
                cell = self._kept(place, old, kind, body, outputs.pop(place, "")) if old else None
                cells.append(cell or self._rewritten(old or self._new_cell(len(cells), body), kind, body))
        for place, body in outputs.items():  # Their cells were deleted.
            self._require_same_output(place, body)
        return self._dumped(self._json | {"cells": cells})

    def _kept(self, place: int, old: Cell, kind: str, source: str, output: str) -> Cell | None:
        """Returns the old cell if its source is unchanged, with its output unless that was deleted."""
        if output:
            self._require_same_output(place, output)
        if (kind, source.removesuffix("\n")) != (old["cell_type"], self._sources[place - 1][:-1]):
            return None
        return old | {"outputs": []} if self._outputs[place - 1] and not output else old

    def _require_same_output(self, place: int, output: str) -> None:
        if [output.rstrip("\n")] != [old.rstrip("\n") for old in self._outputs[place - 1 : place]]:
            raise ToolError(f"The output of cell {place} can be deleted, but not changed. {HOW_TO_EDIT}")

    def _new_cell(self, position: int, source: str) -> Cell:
        """Its id is a hash, so that planning the same edit again gives the same file."""
        name = hashlib.sha256(repr((self._stored, position, source)).encode()).hexdigest()[:8]
        minor = self._json.get("nbformat_minor")
        has_ids = isinstance(minor, int) and minor >= 5
        return {"metadata": {}} | ({"id": name} if has_ids else {})

    def _rewritten(self, old: Cell, kind: str, body: str) -> Cell:
        source = _ESCAPED_MARKER.sub(r"\1", body.removesuffix("\n"))
        cell = old | {"cell_type": kind, "source": re.findall(r"[^\n]*\n|[^\n]+", source)}
        cell |= {"execution_count": None, "outputs": []}
        for name in ("attachments",) if kind == "code" else ("execution_count", "outputs"):
            cell.pop(name, None)
        return cell if old.get("cell_type") == kind else dict(sorted(cell.items()))

    def _dumped(self, notebook: dict[str, Any]) -> str:
        """Writes JSON in the file's own style, so that Git shows only the cells that changed."""
        indent = re.match(r"\{\n([ \t]*)", self._stored)
        is_compact = not indent and '"cells":[' in self._stored
        dumped = json.dumps(
            notebook,
            indent=indent[1] if indent else None,
            separators=(",", ":") if is_compact else None,
            ensure_ascii=self._stored.isascii() and re.search(r"\\u(?!00[01])", self._stored) is not None,
        )
        return dumped + "\n" * self._stored.endswith("\n")


def _require_clear_markers(sections: list[tuple[str, str, str, str]]) -> None:
    """Either mistake would quietly give a cell the wrong text or the wrong output."""
    numbers = [int(number) for number, kind, _, _ in sections if kind and number]
    if len(numbers) != len(set(numbers)):
        raise ToolError(f"Two cells have the same number. Give a new cell none. {HOW_TO_EDIT}")
    for *_, body in sections:
        if wrong := _WRONG_MARKER.search(body):
            raise ToolError(f"{wrong[0][:80]!r} is no cell's marker. {HOW_TO_EDIT}")


def _joined(value: object) -> str:
    return "".join(map(str, value)) if isinstance(value, list) else str(value or "")


def _section(text: str) -> str:
    return _LIKE_A_MARKER.sub(r"\\\1", text.encode(errors="replace").decode()) + "\n"


def _shortened(text: str) -> str:
    if len(text) <= _OUTPUT_CHARACTERS:
        return text
    # Cut between words, so that no half of a secret slips past redaction.
    head = text[: _OUTPUT_CHARACTERS // 2].rsplit(None, 1)[:-1]
    tail = text[-_OUTPUT_CHARACTERS // 2 :].split(None, 1)[1:]
    return "\n".join([*head, "[The middle of this output is left out.]", *tail])
