"""Checks that what a model sent is a usable reply, and otherwise fails with the real reason."""

from msgspec.structs import replace

from protocol.conversation import Block, Reasoning, Reply, Text, ToolCall, Usage
from protocol.jobs import Ask
from protocol.schemas import described
from worker.provider import errors, fields, think_tags, written_calls
from worker.provider.errors import ProviderError
from worker.provider.events import Finished

# A request this close to the window has been cut to it, or leaves no room for a reply.
_WINDOW_MARGIN = 8


def checked(
    ask: Ask, blocks: list[Block], finished: Finished | None, is_closed: bool, counted: Usage
) -> Reply:
    """`is_closed` says that the stream had its end marker."""
    finished = finished or _without_a_finish_reason(ask, Reply(tuple(blocks)), is_closed)
    _check_window(ask, finished, counted)
    _check_ending(finished)
    reply = Reply(tuple(_without_leftover_tags(ask, blocks)), cut_off=finished.ending == "length")
    if ask.tools and not (reply.calls or reply.cut_off):
        reply = _with_written_calls(ask, reply)
        if finished.ending == "calls" and not reply.calls and ask.model_settings.sends_finish_reason:
            raise _lost_call(ask)
    if not (reply.text.strip() or reply.calls or reply.cut_off):
        what = "only reasoning, and no answer" if reply.reasoning else "an empty reply"
        feedback = "Your last reply was empty. Go on with the task, or say what you have done."
        raise ProviderError(f"The model sent {what}.", fault="bad_reply", feedback=feedback)
    return reply


def _lost_call(ask: Ask) -> ProviderError:
    return ProviderError(
        "The server said that the model made a tool call, but sent none. "
        f'If it says so after every reply, set "sendsFinishReason": false for {ask.model} under `models`.',
        fault="bad_reply",
        feedback="Your last tool call did not arrive, so nothing ran. Make it again, or give your answer.",
    )


def _without_a_finish_reason(ask: Ask, reply: Reply, is_closed: bool) -> Finished:
    if not (is_closed and reply.blocks):
        raise ProviderError("The stream ended before the reply did.", transient=True)
    # Calls that parse are whole, and the turn goes on after them in any case.
    if reply.calls or not ask.model_settings.sends_finish_reason:
        return Finished("stop")
    raise ProviderError(
        "The server gave no finish reason, so the reply may be incomplete. "
        f'If it never gives one, set "sendsFinishReason": false for {ask.model} under `models`.',
        transient=True,
    )


def _check_window(ask: Ask, finished: Finished, counted: Usage) -> None:
    window = ask.info.window
    if not window:
        return
    is_full = counted.input_tokens + counted.output_tokens >= window - _WINDOW_MARGIN
    # With a short request, the reply itself was too long, and compacting would not help.
    ran_out_of_room = finished.ending == "length" and is_full and counted.input_tokens > window / 2
    if ask.info.truncates and _was_halved(ask, counted, window):
        raise ProviderError(
            f"The server cut the request to fit the window of {window:,} tokens.", fault="overflow"
        )
    # Ollama says "length" when it stops at the window, and has then dropped nothing.
    has_stopped = ask.api == "ollama" and finished.ending == "length"
    may_have_been_cut = bool(ask.info.truncates) and is_full and not has_stopped
    if may_have_been_cut or ran_out_of_room:
        reason = f"The request and its reply filled the window of {window:,} tokens."
        raise ProviderError(reason, fault="overflow")


def _was_halved(ask: Ask, counted: Usage, window: int) -> bool:
    """Some versions of Ollama cut a long request to half the window."""
    is_half = abs(counted.input_tokens - window // 2) <= _WINDOW_MARGIN
    return is_half and ask.input_estimate > counted.input_tokens * 1.25


def _check_ending(finished: Finished) -> None:
    detail = errors.one_line(finished.detail)
    match finished.ending:
        case "filter":
            raise ProviderError(f"The provider's content filter stopped the reply ({detail}).")
        case "overflow":
            raise ProviderError("The request and its reply filled the model's window.", fault="overflow")
        case "bad_call":
            raise errors.rejected_call(detail)
        case "error":
            raise ProviderError(
                f"The server ended the reply early, with the reason {detail!r}.", transient=True
            )


def _without_leftover_tags(ask: Ask, blocks: list[Block]) -> list[Block]:
    index = next((index for index, block in enumerate(blocks) if isinstance(block, Text)), None)
    if index is None:
        return blocks
    first = blocks[index]
    assert isinstance(first, Text)
    reasoning, answer = think_tags.before_a_lone_closing_tag(first.text)
    if answer != first.text and _has_a_tag_in_an_argument(ask, first.text):
        return blocks
    answer = think_tags.without_an_end_token(answer)
    reasoning_blocks = [Reasoning(reasoning)] if reasoning else []
    answer_blocks = [replace(first, text=answer)] if answer else []
    return [*blocks[:index], *reasoning_blocks, *answer_blocks, *blocks[index + 1 :]]


def _has_a_tag_in_an_argument(ask: Ask, text: str) -> bool:
    """A call that is written as text may write a file which holds such a tag."""
    written = _written_in(ask, text)
    calls = written.calls if written else []
    return any(think_tags.has_a_closing_tag(fields.as_json(call.arguments)) for call in calls)


def _written_in(ask: Ask, text: str) -> written_calls.Written | None:
    schemas = {tool["name"]: tool["parameters"] for tool in described(ask.tools, ask.added_tools)}
    return written_calls.find(text, schemas)


def _with_written_calls(ask: Ask, reply: Reply) -> Reply:
    written = _written_in(ask, reply.text)
    if written is None:
        return reply
    if not written.calls:
        raise ProviderError(
            "The model wrote a tool call as text, and it could not be run.",
            fault="bad_reply",
            feedback="Your last reply had a tool call written as text, so nothing ran. "
            "Make it as a real call. "
            "If it was only an example, give your answer again and begin each line of the example with `> `.",
        )
    calls = [
        ToolCall(f"{ask.id_prefix}_text_{position}", call.name, call.arguments)
        for position, call in enumerate(written.calls)
    ]
    reasoning = [block for block in reply.blocks if isinstance(block, Reasoning)]
    return Reply((*reasoning, *Reply.of(written.before, calls=calls).blocks))
