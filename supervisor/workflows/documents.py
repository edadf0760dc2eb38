"""Parses and completes the Markdown and JSON that models write for workflows."""

import re
from collections.abc import Mapping, Sequence

from protocol.bounded_json import json_in

_MARKS = {True: "Met", False: "**Not met**", None: "**Unknown**"}
_SPACE = r"[^\S\n]"  # Text that was pasted often has no-break spaces.
_HEADING = re.compile(rf"(?m)^#{{1,6}}{_SPACE}*+(.*[^\s:#])(?:{_SPACE}|[:#])*$")
_ITEM = re.compile(rf"(?m)^{_SPACE}*(?:[-*+]|\d+[.)]){_SPACE}+(?:\[.\]{_SPACE}+)?(.+)")


def with_sections(draft: str, sections: Mapping[str, str]) -> str:
    """Appends each section that the draft lacks, with the given fallback text."""
    present = {name.casefold() for name in _HEADING.findall(draft)}
    missing = (f"## {name}\n\n{text}" for name, text in sections.items() if name.casefold() not in present)
    return "\n\n".join([draft.strip(), *missing]).strip() + "\n"


def section(text: str, name: str) -> str:
    """Returns a section with its subsections. A `##` always ends it, as `with_sections` appends those."""
    text = text.replace("\r\n", "\n")
    headings = _HEADING.finditer(text)
    words = name.casefold().split()
    own = next((heading for heading in headings if heading[1].casefold().split() == words), None)
    if own is None:
        return ""
    level = max(_level(own[0]), 2)
    end = next((heading.start() for heading in headings if _level(heading[0]) <= level), None)
    return text[own.end() : end].strip()


def _level(heading: str) -> int:
    return len(heading) - len(heading.lstrip("#"))


def done_criteria(spec: str) -> list[str]:
    return [item.strip() for item in _ITEM.findall(section(spec, "Done Criteria"))]


def criteria_met(reply: str, count: int) -> list[bool | None]:
    """Reads which criteria are met. One that is left out is None, and one listed both ways is unmet."""
    answer = json_in(reply)

    def numbers(key: str) -> set[str]:
        listed = answer.get(key)
        return set(map(str, listed)) if isinstance(listed, list) else set()

    verdicts = dict.fromkeys(numbers("met"), True) | dict.fromkeys(numbers("unmet"), False)
    return [verdicts.get(str(number)) for number in range(1, count + 1)]


def tally(met: Sequence[bool | None]) -> str:
    unknown = f", and {met.count(None)} could not be checked" if None in met else ""
    return f"{met.count(True)} of {len(met)} done criteria are met{unknown}."


def checklist(criteria: list[str], met: Sequence[bool | None]) -> str:
    return "\n".join(f"- {_MARKS[is_met]}: {text}" for text, is_met in zip(criteria, met, strict=True))


def markdown_table(columns: list[str], rows: list[list[str]]) -> str:
    lines = (
        " | ".join(" ".join(cell.replace("|", "\\|").split()) for cell in row)
        for row in (columns, ["---"] * len(columns), *rows)
    )
    return "\n".join(f"| {line} |" for line in lines)
