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
    "<longcat_think>": "</longcat_think>",
    "<|START_THINKING|>": "<|END_THINKING|>",  # Cohere
    "<|channel>thought": "<channel|>",  # Gemma 4
    "<|channel|>analysis<|message|>": "<|end|>",  # gpt-oss
    "<|start|>assistant<|channel|>analysis<|message|>": "<|end|>",
}
_FINAL_CHANNEL = "<|channel|>final<|message|>"
_ANSWER_OPENINGS = (
    _FINAL_CHANNEL,
    f"<|start|>assistant{_FINAL_CHANNEL}",
    "<|channel|>commentary<|message|>",
    "<|start|>assistant<|channel|>commentary<|message|>",
    "<|START_RESPONSE|>",
)
_ANSWER_CLOSINGS = ("<|return|>", "<|end|>", "<|END_RESPONSE|>")
_CLOSING_TAG = re.compile(
    "|".join(re.escape(tag) for tag in dict.fromkeys(_TAGS.values()) if tag != "<|end|>")
    + r"|<\|end\|>(?=<\|start\|>assistant)"
)
_TAG_OR_CODE = re.compile(rf"(?P<tag>{_CLOSING_TAG.pattern})|(?P<fence>```)|`[^`\n]{{1,500}}`")
# As in "close it with </think>", where a sentence only speaks of the tag.
_BEFORE_A_MENTION = re.compile(r"""(?:[\w,:] |["'(])\Z""")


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
        while self._closing is None and self._held.lstrip().startswith(tuple(_TAGS)):
            reasoning += self._reasoning()
        if self._closing is not None:
            return reasoning, ""
        start = self._held.lstrip()
        if opening := next(filter(start.startswith, _ANSWER_OPENINGS), None):
            self._is_answering = True
            self._held = ""
            return reasoning, start.removeprefix(opening)
        if any(opening.startswith(start) for opening in (*_TAGS, *_ANSWER_OPENINGS)):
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
        reasoning = self._held[:certain]
        self._held = self._held[certain:]
        return reasoning

    def close(self) -> tuple[str, str]:
        rest = self._held
        self._held = ""
        return ("", rest) if self._closing is None else (rest, "")


def has_a_closing_tag(text: str) -> bool:
    return bool(_CLOSING_TAG.search(text))


def before_a_lone_closing_tag(text: str) -> tuple[str, str]:
    """Some chat templates write the opening tag themselves, so the reply has only the closing one."""
    is_quoted = False
    for found in _TAG_OR_CODE.finditer(text):
        is_quoted ^= bool(found["fence"])
        start = found.start()
        if not found["tag"] or is_quoted or _BEFORE_A_MENTION.search(text[max(start - 2, 0) : start]):
            continue
        reasoning = text[:start]
        if any(opening in reasoning for opening in _TAGS):
            break
        splitter = Splitter()
        more, answer = splitter.feed(text[found.end() :].lstrip())
        last_thought, rest = splitter.close()
        return (reasoning + more + last_thought).strip(), answer + rest
    return "", text


def without_an_end_token(answer: str) -> str:
    closing = next(filter(answer.rstrip().endswith, _ANSWER_CLOSINGS), None)
    return answer.rstrip().removesuffix(closing) if closing else answer
