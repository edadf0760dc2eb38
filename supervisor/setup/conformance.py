"""`doctor --provider`: three short requests that show whether a server does what a turn needs."""

from msgspec.structs import replace

from protocol.conversation import Image, Message, Prompt, Reasoning, Reply, ToolResult
from protocol.jobs import Tried
from protocol.views import Check
from supervisor.agent.model import prompts
from supervisor.agent.model.model_request import IMAGE_TOKENS, Request, text_tokens
from supervisor.base import wording
from supervisor.setup.model_requests import Trial

_MAX_TOKENS = 2048
_TOOLS = ("file_read",)
# Anthropic and Gemini cache no request of under 4,096 tokens.
_CACHEABLE_LINES = 550
_RED_SQUARE = Image(
    "image/png",
    "iVBORw0KGgoAAAANSUhEUgAAAEAAAABACAIAAAAlC+aJAAAAS0lEQVR42u3PQQkAAAgAsetfWiP4FgYrsKZeS0BAQEBAQEBAQEBA"
    "QEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEDgsqnc8OJg6Ln3AAAAAElFTkSuQmCC",
)
_QUESTION = Prompt("Read a.txt and b.txt, with both calls in one reply. Then say which fruit each names.")
_FRUITS = ("quince", "medlar")


class Conformance:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._is_local = trial.settings.server.local
        lines = (f"Shelf {number} holds jars of plum jam." for number in range(_CACHEABLE_LINES))
        padding = "" if self._is_local else "\n\nIgnore this list:\n" + "\n".join(lines)
        self._system = prompts.TRIAL + padding
        # Claude may not think unless asked to.
        if trial.settings.effort == "default" and trial.info.thinking:
            trial.settings = replace(trial.settings, effort="low")

    def estimate(self) -> Check:
        settings = self._trial.settings
        sent = 2 * (text_tokens(self._system) * 3 // 2 + 500) + IMAGE_TOKENS
        price = settings.model_settings.price or self._trial.info.price
        if price is None:
            cost = "Its price is unknown."
        elif most := price.of(sent, 3 * _MAX_TOKENS):
            cost = f"That costs at most about ${most:.3f}."
        else:
            cost = "That costs nothing."
        what = f"3 requests to {settings.model} at {settings.url}, with about {sent:,} tokens in all."
        return Check(name="Cost", outcome="ok", detail=f"{what} {cost}")

    async def run(self) -> list[Check]:
        first = await self._ask([_QUESTION])
        if first.failure and first.failure.fault != "bad_reply":
            return [_problem("Stream", first.failure.reason), self._spent()]
        checks = [_ok("Stream", f"A reply in {first.seconds:.1f} s."), _calls(first), _usage(first)]
        if first.reply.calls:
            results = [
                ToolResult(call.id, _FRUITS[place % 2]) for place, call in enumerate(first.reply.calls)
            ]
            second = await self._ask([_QUESTION, first.reply, *results])
            checks += [_sent_back(first.reply, second), self._cache(second)]
        return [*checks, await self._image(), self._window(), self._spent()]

    async def _ask(self, messages: list[Message]) -> Tried:
        return await self._trial.ask(Request("probe", self._system, messages, _TOOLS), _MAX_TOKENS)

    def _cache(self, second: Tried) -> Check:
        if cached := second.usage.cached_tokens:
            return _ok("Cache", f"{cached:,} of {second.usage.input_tokens:,} tokens came from it.")
        if self._is_local:
            return _ok("Cache", "This server does not report on one, and costs nothing.")
        return _warning("Cache", "No hit. Each step may pay for the whole conversation again.")

    async def _image(self) -> Check:
        if not self._trial.known.takes_images(self._trial.settings):
            return _ok("Image", "This model takes none, so none is sent.")
        question = Prompt("Which colour is this? Answer in one word.", (_RED_SQUARE,))
        tried = await self._trial.ask(Request("probe", prompts.TRIAL, [question]), _MAX_TOKENS)
        if self._trial.conversation in self._trial.known.unseen_images:
            return _ok("Image", "This model takes none, so none is sent.")
        if "red" in tried.reply.text.lower():
            return _ok("Image", "It saw a red square.")
        return _warning("Image", tried.problem or f"Shown a red square, it said: {_short(tried.reply)}")

    def _window(self) -> Check:
        if window := self._trial.settings.model_settings.context_tokens or self._trial.info.window:
            return _ok("Window", f"{window:,} tokens.")
        return _warning(
            "Window", "Unknown. Set contextTokens under `models`, so that compaction comes in time."
        )

    def _spent(self) -> Check:
        used = self._trial.used
        cost = wording.cost(used.cost_usd or 0, is_whole=used.cost_usd is not None)
        return _ok("Spent", f"{used.input_tokens:,} tokens in, {used.output_tokens:,} out. Cost: {cost}.")


def _calls(first: Tried) -> Check:
    calls = [call for call in first.reply.calls if call.name in _TOOLS and not call.problem]
    if not calls:
        return _problem("Tool calls", first.problem or f"It made none, and said: {_short(first.reply)}")
    if len(calls) == 1:
        return _warning("Tool calls", "One, where two at once were asked for. Turns will take more steps.")
    return _ok("Tool calls", f"{len(calls)} in one reply.")


def _usage(first: Tried) -> Check:
    usage = first.usage
    if usage.estimated:
        return _warning("Usage", "The server reports none, so tokens and costs are estimated.")
    counts = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    if usage.cost_usd is None:
        return _warning(
            "Usage", f"{counts}, at an unknown price. Give inputUsd and outputUsd under `models`."
        )
    return _ok("Usage", f"{counts}.")


def _sent_back(reply: Reply, second: Tried) -> Check:
    is_signed = any(block.signature for block in reply.blocks)
    has_reasoned = any(isinstance(block, Reasoning) for block in reply.blocks)
    name = "Results and reasoning" if is_signed or has_reasoned else "Results"
    if second.problem:
        return _problem(name, second.problem)
    if second.reply.calls or _FRUITS[0] in second.reply.text.lower():
        return _ok(name, "Sent back, and accepted.")
    return _warning(name, f"Accepted, but the answer does not use them: {_short(second.reply)}")


def _short(reply: Reply) -> str:
    return wording.one_line(reply.text, 120) or "nothing"


def _ok(name: str, detail: str) -> Check:
    return Check(name=name, outcome="ok", detail=detail)


def _warning(name: str, detail: str) -> Check:
    return Check(name=name, outcome="warning", detail=detail)


def _problem(name: str, detail: str) -> Check:
    return Check(name=name, outcome="problem", detail=detail)
