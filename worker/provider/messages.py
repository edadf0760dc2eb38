"""What both wire formats need done to a history."""

from collections.abc import Sequence
from typing import Any

import msgspec

from protocol.conversation import Image, Message, Prompt, ToolCall, ToolResult

Json = dict[str, Any]


def arranged(history: Sequence[Message]) -> list[Message]:
    """Only a user's message can hold a picture, and some chat templates demand that roles alternate."""
    messages: list[Message] = []
    for message in history:
        is_prompt_open = bool(messages) and isinstance(messages[-1], Prompt)
        if isinstance(message, ToolResult):
            messages.insert(len(messages) - is_prompt_open, message)
            if not message.image:
                continue
            message = Prompt("The image that you read:", (message.image,))
        if isinstance(message, Prompt) and messages and isinstance(last := messages[-1], Prompt):
            messages[-1] = Prompt(f"{last.text}\n\n{message.text}", last.images + message.images)
        else:
            messages.append(message)
    return messages


def data_url(image: Image) -> str:
    return f"data:{image.mime_type};base64,{image.data}"


def arguments_of(call: ToolCall) -> str:
    return msgspec.json.encode(call.arguments).decode()
