"""Leaving images out of a request, when a model takes none or cannot read one."""

from collections.abc import Collection, Iterable, Sequence

from protocol.conversation import Image, Message, Prompt, Reply, ToolResult

_TRIED_SINGLY = 8


def _images_in(message: Message) -> tuple[Image, ...]:
    if isinstance(message, ToolResult) and message.image:
        return (message.image,)
    return message.images if isinstance(message, Prompt) else ()


def digests(messages: Iterable[Message]) -> list[str]:
    return list(dict.fromkeys(image.digest for message in messages for image in _images_in(message)))


def without_unsupported(messages: list[Message], unseen: Collection[str]) -> list[Message]:
    note = "[An image is left out, since this model takes none.]"
    return [_without(message, unseen, note) for message in messages] if unseen else messages


def without_refused(messages: list[Message], refused: Collection[str]) -> list[Message]:
    if not refused:
        return messages
    note = "[An image is left out, since the server could not read it. It may be damaged or too large.]"
    return [_without(message, refused, note) for message in messages]


def _without(message: Message, left_out: Collection[str], note: str) -> Message:
    kept = tuple(image for image in _images_in(message) if image.digest not in left_out)
    if len(kept) == len(_images_in(message)):
        return message
    if isinstance(message, ToolResult):
        return ToolResult(message.call_id, f"{message.content}\n{note}")
    assert isinstance(message, Prompt)
    return Prompt(f"{message.text}\n{note}", kept)


def suspects(messages: Sequence[Message]) -> list[tuple[str, ...]]:
    """The sets of images to leave out in turn, since a server does not say which one it refused.

    An image before the last reply was accepted then, so the newer ones are tried first.
    """
    last_reply = max(
        (index for index, message in enumerate(messages) if isinstance(message, Reply)), default=0
    )
    new = digests(messages[last_reply:])
    everything = digests(messages)
    singly = [(digest,) for digest in reversed(new or everything)][:_TRIED_SINGLY]
    return [group for group in dict.fromkeys([*singly, tuple(new), tuple(everything)]) if group]
