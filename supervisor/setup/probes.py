"""Small requests outside any turn: warming a model up, and finding out what it can do."""

import contextlib
import dataclasses
import hashlib
import time
from pathlib import Path

import msgspec
import trio
from msgspec.structs import replace

from protocol.conversation import Prompt, Usage
from protocol.errors import Failure
from protocol.home import Home
from protocol.jobs import Tried
from protocol.records import ModelProbed
from protocol.settings import Settings
from supervisor.agent.model import environment_facts, instructions, model_request
from supervisor.base.layout import slug
from supervisor.config.files import read_json, write_json
from supervisor.config.resolve import Resolved
from supervisor.journal.projections import timestamp
from supervisor.service import Service
from supervisor.sessions.live import LiveSession
from supervisor.setup.capabilities import Benchmark, Capabilities, Finding
from supervisor.setup.first_run import list_models
from supervisor.setup.model_requests import Trial
from supervisor.worktrees.workspace import Workspace

_CALL = "Call list_dir with the path src."
_INLINE = 'Reply with exactly this JSON and nothing else: {"name": "list_dir", "arguments": {"path": "src"}}'


async def begin_recorded_trial(service: Service, session: LiveSession, settings: Settings) -> Trial:
    """Begins a trial whose usage is recorded in this session."""

    async def record(model: str, usage: Usage) -> None:
        with trio.CancelScope(shield=True):
            await session.record(ModelProbed(model, usage))

    return await Trial.begin(service, settings, record)


async def warm_up(service: Service, session: LiveSession, resolved: Resolved) -> None:
    """Sends the conversation ahead. A local server caches it, so the next request starts sooner."""
    settings = resolved.settings
    state = session.state
    try:
        found = await trio.to_thread.run_sync(instructions.gather, service, state, resolved)
        facts = state.opening_facts or await environment_facts.current(Workspace(service, session), settings)
    except Failure:  # The first prompt will say what is wrong.
        return
    instructed = session.redactor.data(found).instructions
    request = model_request.next_step(replace(state, instructions=instructed, opening_facts=facts), settings)
    known = service.known_model(settings)
    prefix = hash((request.system, request.tools, len(request.messages), session.state.id))
    if known.warmed_for == prefix:
        return
    known.warmed_for = prefix
    with contextlib.suppress(Failure):  # The first prompt will say what is wrong.
        trial = await begin_recorded_trial(service, session, settings)
        await trial.ask(dataclasses.replace(request, messages=[*request.messages, Prompt("Wait.")]), 1)


class Prober:
    def __init__(self, service: Service, trial: Trial) -> None:
        self._service = service
        self._trial = trial
        settings = trial.settings
        self._settings = settings
        digest = hashlib.sha256(repr((settings.url, settings.model)).encode()).hexdigest()[:8]
        self._file = _folder(service.home) / f"{settings.backend}--{slug(settings.model)}--{digest}.json"

    async def _ask(self, text: str, tools: tuple[str, ...] = (), max_tokens: int = 512) -> Tried:
        request = model_request.Request("probe", "Do exactly as you are asked.", [Prompt(text)], tools)
        return await self._trial.ask(request, max_tokens)

    def _save(self, **found: object) -> Capabilities:
        settings = self._settings
        new = Capabilities("", settings.backend, settings.url, settings.model, settings.server.local)
        known = read_json(self._file).convert(Capabilities) if self._file.exists() else new
        known = replace(known, generated_at=timestamp(time.time()), **found)
        write_json(self._file, msgspec.to_builtins(known))
        return known

    async def probe(self) -> Capabilities:
        try:
            listed = await list_models(self._service, self._service.keys.endpoint_for(self._settings))
            models = Finding(True, f"{len(listed)} listed")
        except Failure as refusal:
            listed = []
            models = Finding(False, refusal.message)
        plain = await self._ask("Say OK.")
        if plain.problem:
            untried = dict.fromkeys(("usage_chunks", "tool_calls", "inline_tool_json"), Finding())
            return self._save(
                models=models, streaming=Finding(False, plain.problem), warning=plain.problem, **untried
            )
        native = await self._ask(_CALL, ("list_dir",))
        inline = await self._ask(_INLINE, ("list_dir",))
        is_native = any(not call.id.startswith("call_text_") for call in native.reply.calls)
        return self._save(
            models=models,
            streaming=Finding(True, f"{plain.seconds:.1f} s"),
            usage_chunks=Finding(
                not plain.usage.estimated, "estimated" if plain.usage.estimated else "reported"
            ),
            tool_calls=Finding(is_native, native.problem or ("made" if is_native else "not made")),
            inline_tool_json=Finding(
                bool(inline.reply.calls), inline.problem or ("read" if inline.reply.calls else "not read")
            ),
            warning=None if native.reply.calls or inline.reply.calls else "It made no tool call.",
        )

    async def bench(self) -> Capabilities:
        warm = await self._ask("Say OK.", max_tokens=1)
        timed = await self._ask("Count from 1 to 40.", max_tokens=128)
        if problem := warm.problem or timed.problem:
            return self._save(streaming=Finding(False, problem), warning=problem, benchmark=None)
        first = timed.first_seconds or timed.seconds
        speed = round(timed.usage.output_tokens / max(timed.seconds - first, 0.001), 1)
        benchmark = Benchmark(
            round(warm.seconds * 1000), round(first * 1000), round(timed.seconds * 1000), speed
        )
        return self._save(streaming=Finding(True, f"{timed.seconds:.1f} s"), benchmark=benchmark)


def _folder(home: Home) -> Path:
    return home.state / "capabilities"


def cached(home: Home) -> list[Capabilities]:
    return [read_json(file).convert(Capabilities) for file in sorted(_folder(home).glob("*.json"))]
