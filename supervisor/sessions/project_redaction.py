"""Keeps a project's own secrets from the model and the journal, while its programs get the real values.

Such a value can be an ordinary word, so it is replaced only in text that came from outside.
The model's own words, and the names and ids in a record, stay as they are.
"""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from protocol import records as r
from protocol.tools.outcome import Result
from supervisor.base.encoded_text import encoded_parts, escaped_spellings
from supervisor.base.redaction import MARKER, Redactor
from supervisor.base.secret_values import Secret

OUTSIDE_TEXT: dict[type, tuple[str, ...]] = {
    r.TurnAccepted: ("prompt", "side_query"),
    r.SideQuery: ("system", "text"),
    r.Interjected: ("text",),
    r.PromptRewritten: ("prompt",),
    r.InstructionsLoaded: ("instructions", "subagents"),
    r.Instruction: ("text",),
    r.Subagent: ("prompt",),
    r.EnvironmentDescribed: ("facts",),
    r.ProcessEnded: ("reason",),
    r.HooksBegan: ("context",),
    r.HookResultsApplied: ("halt",),
    r.Compared: ("prompt",),
    r.GoalSet: ("goal",),
    r.TitleSet: ("title",),
    r.ConversationCleared: ("seed",),
    r.WorkflowStarted: ("line",),
    r.WorkflowNoted: ("value", "progress", "halt", "verdict"),
    r.WorkflowEnded: ("report", "result"),
    r.ResultWithheld: ("instead",),
    r.AttentionNeeded: ("reason",),
    r.StopOrdered: ("reason",),
    r.LiveApplyEnded: ("paused",),
    r.TurnEnded: ("reason", "notes"),
    r.ApprovalRequested: ("preview", "later"),
    r.LaterEdit: ("preview",),
    r.ApprovalAnswered: ("note",),
    r.OutputSeen: ("text",),
    r.OperationUncertain: ("finding",),
    r.OperationEnded: ("result", "notes"),
}
"""The fields that can hold what a file, a program or the user said."""

_SHORTEST_PART = 8
"""The shortest beginning of a value that is redacted when the text is cut off after its name."""


class ProjectRedactor:
    """Redacts a project's secrets, and the service's own keys too."""

    def __init__(self, keys: Redactor) -> None:
        self._keys = keys
        self._secrets: set[Secret] = set()

    def learn(self, secrets: Iterable[Secret]) -> None:
        """Adds secrets. None is ever forgotten, since a value that was replaced may still be valid."""
        self._secrets.update(list(secrets))  # In one step, since threads call this.

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Returns where the secrets are in the text, in order, with overlapping ones joined."""
        keys = (Secret(key, "", "anywhere") for key in self._keys.secrets)
        secrets = (*self._secrets, *keys)
        found = [span for secret in secrets for span in _find(secret, text)]
        joined: list[tuple[int, int]] = []
        for start, end in sorted([*found, *_find_encoded(secrets, text)]):
            if joined and start <= joined[-1][1]:
                joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
            else:
                joined.append((start, end))
        return joined

    def text(self, text: str) -> str:
        pieces = []
        position = 0
        for start, end in self.spans(text):
            pieces += [text[position:start], MARKER]
            position = end
        return "".join(pieces) + text[position:]

    def so_far(self, text: str) -> str:
        """Redacts output that is still arriving. It leaves off an ending that may begin a secret."""
        text = self._keys.split(self.text(text))[0]
        ending = re.split(r"[\s=:\"']", text[-200:])[-1]
        may_begin_one = ending and any(secret.value.startswith(ending) for secret in list(self._secrets))
        return text.removesuffix(ending) if may_begin_one else text

    def data(self, value: Any) -> Any:
        """Redacts every string in the value, however deep, except the keys of dictionaries."""
        match value:
            case str():
                return self.text(value)
            case list() | tuple():
                return type(value)(map(self.data, value))
            case dict():
                return {name: self.data(item) for name, item in value.items()}
            case msgspec.Struct():
                names = OUTSIDE_TEXT.get(type(value), value.__struct_fields__)
                return replace(value, **{name: self.data(getattr(value, name)) for name in names})
        return value

    def record(self, record: r.Record) -> r.Record:
        if self._secrets and isinstance(record, r.OperationEnded):
            record = replace(record, result=self._result(record.result), notes=self.data(record.notes))
        elif self._secrets and type(record) in OUTSIDE_TEXT:
            record = self.data(record)
        return self._keys.struct(record)

    def _result(self, result: str) -> str:
        """Redacts a result. JSON is decoded first, since its escapes would hide a value."""
        with contextlib.suppress(msgspec.DecodeError):
            decoded = msgspec.json.decode(result)
            redacted = self.data(decoded)
            if Result.read(result).has_image:  # A marker in its bytes would break it.
                redacted["data"] = decoded.get("data")
            return msgspec.json.encode(redacted).decode()
        return self.text(result)


def _find(secret: Secret, text: str) -> Iterator[tuple[int, int]]:
    value = secret.value
    if value in text:
        yield from (found.span() for found in re.finditer(_pattern(secret), text))
    if secret.name and secret.name in text:
        for found in re.finditer(rf"{re.escape(secret.name)}[\"']?[ \t]*[=:>][ \t]*[\"'`]?", text):
            start = found.end()
            pairs = zip(value, text[start : start + len(value)], strict=False)
            end = start + len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))
            if end - start >= min(len(value), _SHORTEST_PART) and not text[end : end + 1].isalnum():
                yield start, end


def _find_encoded(secrets: Sequence[Secret], text: str) -> Iterator[tuple[int, int]]:
    """Ordinary work prints secrets this way, as in a Basic header, a URL or a look at a file's line ends."""
    for secret in secrets:
        for spelling in escaped_spellings(secret.value):
            if spelling in text:
                yield from _find(secret._replace(value=spelling), text)
    for span, decoded in encoded_parts(text) if secrets else ():
        if any(any(_find(secret, decoded)) for secret in secrets):
            yield span


def _pattern(secret: Secret) -> str:
    value = re.escape(secret.value)
    return {
        "anywhere": value,
        "word": rf"(?<![^\W_]){value}(?![^\W_])",
        # Inside a URL, its place says what it is.
        "named": rf"(?<=:){value}(?=@)",
    }[secret.match]
