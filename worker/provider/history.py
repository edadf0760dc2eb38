"""Making a history acceptable to an API that did not write it."""

import hashlib
import re
from collections.abc import Sequence

from msgspec.structs import replace

from protocol.conversation import Block, Image, Message, Prompt, Reply, ToolCall, ToolResult


def with_valid_call_ids(history: Sequence[Message], valid: str) -> list[Message]:
    """An id that is repeated, or does not match `valid`, becomes nine letters or digits.

    The new id depends only on what came before, so a longer history leaves the cached start as it was.
    """
    used: set[str] = set()
    renamed: dict[str, str] = {}

    def with_valid_id(block: Block) -> Block:
        if not isinstance(block, ToolCall):
            return block
        name = block.id
        while name in used or not re.fullmatch(valid, name, re.ASCII):
            name = hashlib.sha256(f"{name} {len(used)}".encode()).hexdigest()[:9]
        used.add(name)
        renamed[block.id] = name
        return block if name == block.id else replace(block, id=name)

    messages: list[Message] = []
    for message in history:
        if isinstance(message, Reply):
            message = replace(message, blocks=tuple(map(with_valid_id, message.blocks)))
        elif isinstance(message, ToolResult):
            message = replace(message, call_id=renamed.get(message.call_id, message.call_id))
        messages.append(message)
    return messages


def with_images_in_prompts(history: Sequence[Message]) -> list[Message]:
    """Moves images out of tool results, for an API in which only a user message can hold one.

    Prompts in a row are joined, since some chat templates demand that roles alternate.
    """
    messages: list[Message] = []
    for message in history:
        ends_in_a_prompt = bool(messages) and isinstance(messages[-1], Prompt)
        if isinstance(message, ToolResult):
            # All the results of a reply come before the prompt that carries their images.
            messages.insert(len(messages) - ends_in_a_prompt, message)
            if not message.image:
                continue
            message = Prompt("The image that you read:", (message.image,))
        last = messages[-1] if messages else None
        if isinstance(message, Prompt) and isinstance(last, Prompt):
            messages[-1] = Prompt(f"{last.text}\n\n{message.text}", last.images + message.images)
        else:
            messages.append(message)
    return messages


def with_replies_after_results(history: Sequence[Message]) -> list[Message]:
    """Inserts filler replies, for a chat template in which only the model may follow a tool result."""
    messages: list[Message] = []
    for message in history:
        if isinstance(message, Prompt) and messages and isinstance(messages[-1], ToolResult):
            messages.append(Reply.of("I have read the results."))
        messages.append(message)
    return messages


def tool_names(history: Sequence[Message]) -> dict[str, str]:
    """The tool of each call id, for an API in which a result names its tool."""
    return {call.id: call.name for reply in history if isinstance(reply, Reply) for call in reply.calls}


def data_url(image: Image) -> str:
    return f"data:{image.mime_type};base64,{image.data}"
