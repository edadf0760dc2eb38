"""Making a history fit: first old tool output goes, then old steps become a summary."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from protocol.conversation import Message, Prompt, Reply, ToolResult
from protocol.history import Step, apply_compaction, steps
from protocol.records import Compacted
from protocol.session import Session, Turn
from supervisor.agent.model import model_request, prompts

RECENT_MESSAGES = 12
NO_SUMMARY = "(No summary could be made of the latest part.)"
_LONGEST_SUMMARY_TOKENS = 3000
_LONGEST_LIST_TOKENS = 1500
_IDENTIFIER = re.compile(
    r"https?://[^\s\"'<>\\)\]`]*[\w/=]"
    r"|(?<![\w./@-])(?:"
    r"(?:~|\.{1,2})?/?(?:[\w.@-]{1,80}/){1,20}[\w.@-]{0,80}\w"  # A path.
    r"|[\w-][\w.-]{1,80}\.[a-z][a-z0-9]{0,5}\b(?!\()"  # A file's name.
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|(?=[a-f]*\d)[0-9a-f]{7,64}\b"
    r"|[A-Z]{2,10}-\d+(?:-\d+)?|#\d{1,7}\b|[A-Z]{1,3}\d{3,5}\b|E[A-Z]{4,12}\b"  # Tickets and error codes.
    r")|\b[A-Z]\w{1,60}(?:Error|Exception|Warning)\b",
    re.ASCII,
)


class Plan(NamedTuple):
    record: Compacted
    """The record to write, still without its summary."""
    dropped: list[Step]
    room: int
    """Tokens for the summary."""
    tokens: int
    """The most tokens that the request will have afterwards."""


def plan(session: Session, turn: Turn, target: int, *, summarize: bool = False) -> Plan:
    """The mildest change that brings the next request to `target` tokens, or as near as any can."""
    now = session.compaction
    everything = steps(session, turn.settings)
    fixed = model_request.next_step(session, turn.settings).tokens - model_request.tokens(
        apply_compaction(now, everything)
    )
    live = [step for step in everything if step.number >= now.summarized]
    recent = _recent(live, turn.settings.context.max_messages or RECENT_MESSAGES)
    if not recent:
        return Plan(now, [], 0, fixed)

    def size(record: Compacted) -> int:
        return fixed + model_request.tokens(apply_compaction(record, everything))

    pruned = replace(now, pruned=max(now.pruned, recent[0].number))
    if size(pruned) <= target and not summarize:
        return Plan(pruned, [], 0, size(pruned))

    spare = max(target - fixed, 800)
    room = min(spare // 4, _LONGEST_SUMMARY_TOKENS)
    list_room = min(spare // 4, _LONGEST_LIST_TOKENS)
    while len(recent) > 1 and _tokens(recent) > spare // 2:
        recent = recent[1:]
    old = [step for step in everything if step.number < recent[0].number]
    kept = _kept_verbatim(session, turn, old, spare // 4)
    dropped = [
        step
        for step in old
        if step.number not in kept and (step.number >= now.summarized or step.number in now.kept)
    ]
    record = pruned
    if dropped:
        names = _identifiers(dropped, now.identifiers, list_room)
        record = replace(pruned, summarized=recent[0].number, summary="", identifiers=names, kept=kept)
    if size(record) > max(target, fixed + spare) and _tokens(recent) > spare:
        record = replace(record, clipped=session.number + 1)
    return Plan(record, dropped, room, size(record) + (room if dropped else 0))


def _tokens(some: Iterable[Step]) -> int:
    return model_request.tokens(message for step in some for message in step.messages)


def _recent(live: list[Step], messages: int) -> list[Step]:
    count = 0
    for position in reversed(range(len(live))):
        count += len(live[position].messages)
        if count > messages:
            return live[min(position + 1, len(live) - 1) :]
    return live


def _kept_verbatim(session: Session, turn: Turn, old: list[Step], room: int) -> tuple[int, ...]:
    """Keeps the rules and the present task, then the first prompt, then the latest others that fit."""
    task = [turn if turn.kind == "prompt" else session.latest_turn or turn]
    while task[-1].continues:
        task.append(session.turns[task[-1].continues])
    from_user = [step for step in old if step.source == "user"]
    kept = {step.number for step in old if step.source == "rules"}
    kept |= {step.number for step in from_user if step.turn in {part.id for part in task}}
    for step in (*from_user[:1], *reversed(from_user[1:])):
        if step.number not in kept and _tokens([step]) <= room:
            room -= _tokens([step])
            kept.add(step.number)
    return tuple(sorted(kept))


def _text(message: Message) -> str:
    match message:
        case Prompt():
            return message.text
        case ToolResult():
            return message.content.replace("\\n", "\n")
        case Reply():
            calls = (f"{call.name} {msgspec.json.encode(call.arguments).decode()}" for call in message.calls)
            return "\n".join([message.text, *calls]).replace("\\n", "\n").strip()


def _identifiers(dropped: list[Step], earlier: tuple[str, ...], room: int) -> tuple[str, ...]:
    """Collects identifiers that fit in `room`. Prompts and replies rank above tool output, new above old."""
    messages = [message for step in reversed(dropped) for message in step.messages]

    def found_in(kind: type | tuple[type, ...]) -> Iterator[str]:
        return (
            name
            for message in messages
            if isinstance(message, kind)
            for name in _IDENTIFIER.findall(_text(message))
        )

    names = []
    characters = room * 4
    for name in dict.fromkeys([*found_in((Prompt, Reply)), *earlier, *found_in(ToolResult)]):
        if len(name) < characters:
            characters -= len(name) + 1
            names.append(name)
    return tuple(names)


def summary_request(session: Session, planned: Plan, largest: int) -> model_request.Request:
    """Builds a request that fits: long messages lose their middles, and if need be so does the whole."""
    speakers = {Prompt: "User", Reply: "Agent", ToolResult: "Result"}
    lines = [f"Summary so far: {session.compaction.summary}"] if session.compaction.summary else []
    for message in (message for step in planned.dropped for message in step.messages):
        characters = 600 if isinstance(message, ToolResult) else 3000
        lines.append(f"{speakers[type(message)]}: {_without_middle(_text(message), characters)}")
    transcript = _without_middle("\n\n".join(lines), largest * 3)
    question = Prompt(f"{transcript}\n\nSummarise the session above in at most {planned.room // 2} words.")
    return model_request.Request("summary", prompts.SUMMARY, [question])


def _without_middle(text: str, characters: int) -> str:
    if len(text) <= characters:
        return text
    return f"{text[: characters // 3]}\n[…]\n{text[-characters * 2 // 3 :]}"


def with_summary(session: Session, planned: Plan, summary: str | None) -> Compacted:
    if not planned.dropped:
        return planned.record
    text = summary or f"{session.compaction.summary}\n{NO_SUMMARY}".strip()
    return replace(planned.record, summary=_without_middle(text, planned.room * 4))
