"""Naming why a quotation misses a file that seems to have it."""

import re
import unicodedata

_LINE_NUMBER = re.compile(r"(?m)^ *\d+(?:\t|: ?|\| ?|→)")
_LOOK_ALIKES = {"'": "‘’‚‛′", '"': "“”„‟″", "-": "‐‑‒–—―−"}
_PLAIN = {ord(other): plain for plain, others in _LOOK_ALIKES.items() for other in others}
_BLANKS = re.compile(r"[^\S\n]+")


def explain(content: str, quoted: str) -> str | None:
    """Returns a sentence if the two differ only in line numbers, blanks or characters that look alike."""
    unnumbered = _LINE_NUMBER.sub("", quoted)
    if unnumbered != quoted and unnumbered.strip() and unnumbered.strip() in content:
        return "It has line numbers, which are not part of the file. Leave them out."
    quoted = quoted.strip("\n")
    seen = _as_it_looks(content)
    wanted = _as_it_looks(quoted)
    at = seen.find(wanted) if wanted.strip() else -1
    if at < 0:
        return None
    first = seen.count("\n", 0, at)
    parts = quoted.split("\n")
    lines = content.split("\n", first + len(parts))[first:]
    for number, (line, part) in enumerate(zip(lines, parts, strict=False), first + 1):
        if part.strip(" \t") not in line:
            ours, theirs = _first_difference(line, part.strip(" \t"))
            return f"It differs only invisibly: line {number} has {ours} where old_text has {theirs}."
    return None


def _as_it_looks(text: str) -> str:
    if not text.isascii():
        invisible = {ord(character): None for character in set(text) if _is_invisible(character)}
        text = unicodedata.normalize("NFKD", text.translate(_PLAIN | invisible))
    return _BLANKS.sub("", text)


def _is_invisible(character: str) -> bool:
    return unicodedata.category(character) == "Cf" or "VARIATION SELECTOR" in unicodedata.name(character, "")


def _first_difference(line: str, part: str) -> tuple[str, str]:
    """Names the characters that follow the longest start of `part` that the line has."""
    shared = 0
    step = len(part)
    while step:
        if shared + step <= len(part) and part[: shared + step] in line:
            shared += step
        else:
            step //= 2
    rest = line[line.find(part[:shared]) :] if shared else line.lstrip(" \t")
    return _name(rest[shared : shared + 1]), _name(part[shared : shared + 1])


def _name(character: str) -> str:
    if character in ("", "\t"):
        return "a tab" if character else "nothing"
    return f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip()
