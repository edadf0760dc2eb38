"""`/doctor`: whether things work, what the models can do, and which suits this machine."""

import contextlib
import time

import msgspec
import psutil

from protocol import records as r
from protocol import requests as q
from protocol.errors import Code, Refusal
from protocol.frames import GIB
from protocol.settings import Settings
from protocol.views import Check, CommandResult
from supervisor.commands.invocation import Invocation, SlashCommand, table, text_result
from supervisor.config.files import save
from supervisor.setup import capabilities
from supervisor.setup.capabilities import Capabilities
from supervisor.setup.conformance import Conformance
from supervisor.setup.first_run import find_providers
from supervisor.setup.probes import Prober, begin_recorded_trial, cached
from supervisor.workflows import documents
from supervisor.workflows.artifacts import timestamped_path

_COLUMNS = [
    "Backend",
    "Model",
    "Streams",
    "Usage",
    "Tool calls",
    "Inline calls",
    "Tokens/s",
    "Points",
    "Warning",
]
_FORMS = {
    "provider": "Try calls, reasoning, caching and images on your server",
    "deep": "Probe streaming, usage and tool calls",
    "bench": "Time the model",
    "models": "What has been probed",
    "autotune": "The best of those",
    "recommend": "What suits this machine",
}


async def doctor(invocation: Invocation) -> CommandResult:
    verb = invocation.verb.removeprefix("--")
    words = {word.removeprefix("--") for word in invocation.rest.lower().split()}
    if verb == "":
        return _checks("Checks", await invocation.perform(q.Diagnose()))
    if verb == "provider":
        run = Conformance(
            await begin_recorded_trial(invocation.service, invocation.session, invocation.usable_settings())
        )
        invocation.confirm(f"{run.estimate().detail} Go on?")
        return _checks("Your server", await run.run())
    if verb == "bench":
        return await _bench(invocation)
    if verb not in (*_FORMS, "capabilities", "caps") or words - {"all", "refresh", "apply", "cloud"}:
        raise invocation.usage_error()
    known = cached(invocation.service.home)
    if verb == "deep" or "refresh" in words or (verb == "autotune" and not known):
        probed = []
        for settings in await _servers(invocation, "all" in words):
            prober = await _prober(invocation, settings)
            probed.append(await prober.probe())
        known = probed if verb == "deep" else cached(invocation.service.home)
    if verb == "recommend":
        return await _recommend(invocation, known, words)
    if verb == "autotune":
        candidates = [entry for entry in known if entry.streaming.ok and (entry.local or "cloud" in words)]
        if not candidates:
            raise Refusal(
                Code.PROVIDER_FAILED,
                "No model that was probed streams. `cloud` admits those that are not local.",
            )
        best = max(candidates, key=lambda entry: entry.points)
        return text_result(
            f"The best is {best.model} on {best.backend}, with {best.points} points.",
            await _apply(invocation, best.backend, best.model, words),
        )
    rows = list(map(_row, known))
    heading = "What the models can do." if known else "Nothing has been probed. Run /doctor deep."
    if verb == "deep":
        report = timestamped_path(invocation.service.home, invocation.state, "doctor", time.time(), ".json")
        save(report.with_suffix(".md"), documents.markdown_table(_COLUMNS, rows) + "\n")
        heading += f" Saved as {save(report, msgspec.json.format(msgspec.json.encode(known)))}."
    return table(heading, _COLUMNS, rows)


def _checks(heading: str, checks: list[Check]) -> CommandResult:
    rows = [[check.outcome, check.name, f"{check.detail} {check.advice or ''}".strip()] for check in checks]
    return table(heading, ["", "What", "Detail"], rows)


async def _prober(invocation: Invocation, settings: Settings) -> Prober:
    return Prober(
        invocation.service, await begin_recorded_trial(invocation.service, invocation.session, settings)
    )


def _row(known: Capabilities) -> list[str]:
    findings = known.streaming, known.usage_chunks, known.tool_calls, known.inline_tool_json
    speed = f"{known.benchmark.tokens_per_second:g}" if known.benchmark else ""
    return [
        known.backend,
        known.model,
        *("yes" if finding.ok else "no" for finding in findings),
        speed,
        str(known.points),
        known.warning or "",
    ]


async def _servers(invocation: Invocation, everywhere: bool) -> list[Settings]:
    """Returns the session's server and, with `everywhere`, each other one that runs or has a key."""
    found = [invocation.usable_settings()]
    if not everywhere:
        return found
    for offer in await find_providers(invocation.service, invocation.context.caller, found[0]):
        if offer.backend == found[0].backend:
            continue
        with contextlib.suppress(Refusal):
            models = []
            if offer.local:
                models = await invocation.perform(q.ListModels(offer.backend, offer.base_url))
            model = models[0] if models else None
            found.append(invocation.usable_settings({"backend": offer.backend, "modelOverride": model}))
    return found


async def _bench(invocation: Invocation) -> CommandResult:
    prober = await _prober(
        invocation,
        invocation.usable_settings(invocation.model_named(invocation.rest) if invocation.rest else None),
    )
    known = await prober.bench()
    if (timed := known.benchmark) is None:
        raise Refusal(Code.PROVIDER_FAILED, known.streaming.detail)
    times = f"warm-up {timed.warmup_ms} ms, first token {timed.first_token_ms} ms, total {timed.total_ms} ms"
    return text_result(f"{known.model}: {times}, {timed.tokens_per_second:g} tokens/s.")


async def _apply(invocation: Invocation, backend: str, model: str, words: set[str]) -> str:
    if "apply" not in words:
        return "Add `apply` to use it."
    chosen = {"backend": backend, "modelOverride": model}
    invocation.usable_settings(chosen)
    await invocation.change(r.SettingsChanged(chosen))
    return "This session now uses it."


async def _recommend(invocation: Invocation, known: list[Capabilities], words: set[str]) -> CommandResult:
    memory = psutil.virtual_memory().total / GIB
    installed = set[tuple[str, str]]()
    for offer in await invocation.perform(q.FindProviders()):
        if offer.local:
            models = await invocation.perform(q.ListModels(offer.backend, offer.base_url))
            installed |= {(offer.backend, model) for model in models}
    probed = {(entry.backend, entry.model): entry for entry in known if entry.local or "cloud" in words}
    fitting = [
        choice for choice in {*installed, *probed} if capabilities.fit(choice[1], memory) != "too large"
    ]
    if not fitting:
        raise Refusal(
            Code.PROVIDER_FAILED, f"No running local server has a model that fits in {memory:.0f} GB."
        )

    def suitability_of(choice: tuple[str, str]) -> float:
        return capabilities.suitability(
            choice[1], memory, installed=choice in installed, probed=probed.get(choice)
        )

    best = sorted(sorted(fitting), key=suitability_of, reverse=True)[:3]
    save(
        invocation.folder / "hardware.json",
        msgspec.json.encode({"version": 1, "memoryGb": round(memory, 1), "cores": psutil.cpu_count()}),
    )
    rows = [
        [*choice, capabilities.fit(choice[1], memory), "yes" if choice in installed else "no"]
        for choice in best
    ]
    return table(
        f"For {memory:.0f} GB of memory, the best first. {await _apply(invocation, *best[0], words)}",
        ["Backend", "Model", "Memory", "Installed"],
        rows,
    )


def _moved(name: str, form: str) -> SlashCommand:
    async def run(_: Invocation) -> CommandResult:
        return text_result(f"That is now /doctor {form}.")

    return SlashCommand(name, "", run, hidden=True, remote=True)


COMMANDS = (
    SlashCommand(
        "/doctor",
        "Check the set-up, and probe or choose models",
        doctor,
        "[provider|deep|bench|models|autotune|recommend] [all] [refresh] [cloud] [apply]",
        _FORMS,
        remote=True,
    ),
    *(_moved(f"/{name}", name) for name in ("bench", "capabilities", "autotune", "recommend")),
)
