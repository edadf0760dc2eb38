"""What helps with typing: completion, its ghost text, and the project's history."""

import contextlib
import re
from collections.abc import AsyncGenerator, Iterable

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import History
from prompt_toolkit.layout.processors import Processor, Transformation, TransformationInput

from protocol import requests as q
from protocol.errors import Refusal
from ui import words
from ui.decisions import Decision
from ui.terminal.follower import Follower

FOLDED_LINES = 15
FOLDED_CHARACTERS = 2000


def matching(decision: Decision | None, typed: str) -> list[str]:
    options = decision.suggestions if decision else ()
    return [option for option in options if all(word in option.lower() for word in typed.lower().split())]


class Suggestions(Completer):
    def __init__(self, follower: Follower) -> None:
        self._follower = follower

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        found = matching(self._follower.decision, document.text)
        return [Completion(option, -len(document.text)) for option in found]

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        decision = self._follower.decision
        before = document.text_before_cursor
        file = re.search(r"(?<!\S)@\S*$", before[-500:])
        typed = ""
        if file:
            typed = file[0]
        elif before.startswith("/") and words.is_slash_or_shell_command(before):
            typed = before
        found = list(self.get_completions(document, complete_event))
        if typed and not (decision and (decision.secret or decision.suggestions)):
            with contextlib.suppress(Refusal):
                named = await self._follower.link.ask(q.Complete(typed, self._follower.id))
                found = [
                    Completion(entry.text, -len(typed), display_meta=entry.description) for entry in named
                ]
        for completion in found:
            yield completion


def offered(buffer: Buffer) -> Completion | None:
    """The chosen completion, or else the first."""
    state = buffer.complete_state
    if not state:
        return None
    return state.current_completion or next(iter(state.completions), None)


def is_unfinished(buffer: Buffer) -> bool:
    """Whether the menu offers the rest of a begun word. A word that is itself on the menu is whole."""
    state = buffer.complete_state
    if not state or state.current_completion:
        return False
    before = buffer.document.text_before_cursor
    is_whole = any(before.lower().endswith(completion.text.lower()) for completion in state.completions)
    return bool(state.completions and before[-1:].strip()) and not is_whole


class Pastes:
    """Long pastes. Each stands in the input as a short marker until the text is sent."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}

    def folded(self, pasted: str) -> str:
        text = pasted.replace("\r\n", "\n").replace("\r", "\n")
        lines = text.rstrip().count("\n") + 1
        if lines <= FOLDED_LINES and len(text) <= FOLDED_CHARACTERS:
            return text
        marker = f"[Paste {len(self._texts) + 1}: {words.count(lines, 'line')}]"
        self._texts[marker] = text
        return marker

    def unfolded(self, text: str) -> str:
        return re.sub(
            r"\[Paste \d+: \d+ lines?\]", lambda marker: self._texts.get(marker[0], marker[0]), text
        )


class GhostText(Processor):
    def apply_transformation(self, transformation_input: TransformationInput) -> Transformation:
        given = transformation_input
        buffer = transformation_input.buffer_control.buffer
        first = offered(buffer)
        rest = ""
        is_begun = first and first.start_position
        if (
            first
            and is_begun
            and given.lineno == given.document.line_count - 1
            and given.document.is_cursor_at_the_end
        ):
            typed = first.text[: -first.start_position]
            if buffer.text.endswith(typed) and not buffer.text.endswith(first.text):
                rest = first.text[-first.start_position :]
        return Transformation([*given.fragments, ("class:quiet", rest)])


class InputHistory(History):
    """The project's input history. The supervisor stores it, and leaves out what could be a key."""

    def __init__(self, follower: Follower) -> None:
        super().__init__()
        self._follower = follower
        self._entries: list[str] | None = None

    async def load(self) -> AsyncGenerator[str, None]:
        if self._entries is None:
            self._entries = []
            with contextlib.suppress(Refusal):
                self._entries[:0] = await self._follower.link.ask(q.InputHistory(self._follower.id))
        for entry in self.load_history_strings():
            yield entry

    def load_history_strings(self) -> Iterable[str]:
        return list(reversed(self._entries or ()))

    def store_string(self, string: str) -> None:
        if (
            self._entries is not None
            and self._entries[-1:] != [string]
            and words.without_a_key(string) == string
        ):
            self._entries.append(string)

    async def save(self, string: str) -> None:
        with contextlib.suppress(Refusal):
            await self._follower.link.ask(q.InputHistory(self._follower.id, string))
