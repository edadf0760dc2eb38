"""Reasoning that a server has left in the text, between tags such as `<think>`."""

import re

_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
}
_LONE_CLOSING_TAG = re.compile(r"(?m)^</think>$")


class Splitter:
    """Splits streamed text into reasoning and answer. Only a block at the very start is reasoning."""

    def __init__(self) -> None:
        self._held = ""
        self._closing: str | None = None
        self._has_thought = False
        self._is_answering = False

    def feed(self, text: str) -> tuple[str, str]:
        """The reasoning and the answer that are now certain. What may be part of a tag is held back."""
        if self._is_answering:
            return "", text
        self._held += text
        reasoning = self._reasoning()
        if self._closing is not None:
            return reasoning, ""
        start = self._held.lstrip()
        if any(opening.startswith(start) for opening in _TAGS):
            self._held = start if self._has_thought else self._held[-100:]
            return reasoning, ""
        self._is_answering = True
        answer = start if self._has_thought else self._held
        self._held = ""
        return reasoning, answer

    def _reasoning(self) -> str:
        if self._closing is None:
            start = self._held.lstrip()
            opening = next((tag for tag in _TAGS if start.startswith(tag)), None)
            if opening is None:
                return ""
            self._closing = _TAGS[opening]
            self._held = start.removeprefix(opening)
        reasoning, is_closed, rest = self._held.partition(self._closing)
        if is_closed:
            self._closing = None
            self._has_thought = True
            self._held = rest
            return reasoning
        certain = max(len(self._held) - len(self._closing) + 1, 0)
        reasoning, self._held = self._held[:certain], self._held[certain:]
        return reasoning

    def close(self) -> tuple[str, str]:
        rest, self._held = self._held, ""
        return ("", rest) if self._closing is None else (rest, "")


def before_a_lone_closing_tag(text: str) -> tuple[str, str]:
    """Some chat templates write the opening tag themselves, so the reply has only the closing one."""
    found = _LONE_CLOSING_TAG.search(text)
    reasoning = text[: found.start()] if found else ""
    if not found or "<think>" in reasoning or reasoning.count("```") % 2:
        return "", text
    return reasoning.strip(), text[found.end() :].lstrip()
