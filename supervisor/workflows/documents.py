"""The Markdown and JSON that workflows have a model write."""

import re
from collections.abc import Mapping

from protocol.bounded_json import json_in

_SPACE = r"[^\S\n]"  # Text that was pasted often has no-break spaces.
_HEADING = re.compile(rf"(?m)^#{{1,6}}{_SPACE}*+(.*[^\s:#])(?:{_SPACE}|[:#])*$")
_ITEM = re.compile(rf"(?m)^{_SPACE}*(?:[-*+]|\d+[.)]){_SPACE}+(?:\[.\]{_SPACE}+)?(.+)")


def with_sections(draft: str, sections: Mapping[str, str]) -> str:
    """Each that the draft lacks is added, with the text that stands in for a model's."""
    present = {name.casefold() for name in _HEADING.findall(draft)}
    missing = (f"## {name}\n\n{text}" for name, text in sections.items() if name.casefold() not in present)
    return "\n\n".join([draft.strip(), *missing]).strip() + "\n"


def section(text: str, name: str) -> str:
    """With its subsections. A `##` always ends it, since `with_sections` adds those after any draft."""
    text = text.replace("\r\n", "\n")
    headings = _HEADING.finditer(text)
    own = next((each for each in headings if each[1].casefold().split() == name.casefold().split()), None)
    if own is None:
        return ""
    level = max(_level(own[0]), 2)
    end = next((each.start() for each in headings if _level(each[0]) <= level), None)
    return text[own.end() : end].strip()


def _level(heading: str) -> int:
    return len(heading) - len(heading.lstrip("#"))


def done_criteria(spec: str) -> list[str]:
    return [item.strip() for item in _ITEM.findall(section(spec, "Done Criteria"))]


def criteria_met(reply: str, count: int) -> list[bool]:
    """An answer that cannot be read has met none, and to be named on both sides is to be unmet."""
    said = json_in(reply)
    met, unmet = (
        {str(each) for each in listed} if isinstance(listed := said.get(key), list) else set()
        for key in ("met", "unmet")
    )
    return [str(number) in met - unmet for number in range(1, count + 1)]


def checklist(criteria: list[str], met: list[bool]) -> str:
    return "\n".join(
        f"- {'Met' if is_met else '**Not met**'}: {text}" for text, is_met in zip(criteria, met, strict=True)
    )


def markdown_table(columns: list[str], rows: list[list[str]]) -> str:
    lines = (
        " | ".join(" ".join(cell.replace("|", "\\|").split()) for cell in row)
        for row in (columns, ["---"] * len(columns), *rows)
    )
    return "\n".join(f"| {line} |" for line in lines)
