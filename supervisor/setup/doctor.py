"""`doctor`: what works, what does not, and how to put it right."""

import re
import shutil
from pathlib import Path

from protocol.errors import Failure
from protocol.frames import GIB, MIB
from protocol.home import Home
from protocol.views import INHERITED, Check, SandboxView
from supervisor.base.layout import checkpointed_projects
from supervisor.base.wording import name_some
from supervisor.config.resolve import own_tools
from supervisor.git.program import Git
from supervisor.processes.children import Children
from supervisor.service import Caller, Service
from supervisor.setup import inherited
from supervisor.setup.first_run import list_models

OLDEST_GIT = (2, 38)
_ADVICE = {
    "offered": "Run `tinyharness inherit`.",
    "untrusted": "Run `tinyharness trust`.",
    "conversations": "`tinyharness import` brings the conversations in.",
}


async def examine(service: Service, caller: Caller, project: Path | None, start: str = "") -> list[Check]:
    return [
        await _git(service.children),
        _sandbox(await service.sandbox()),
        _search(),
        _disk(service.home),
        _checkpoints(service),
        *await _model(service, caller, project),
        *service.telegram.examine(),
        *_own_tools(service, caller, project),
        *_inherited(service, caller, project, start),
    ]


async def _git(children: Children) -> Check:
    try:
        version = await Git(children).text("version")
    except Failure as refusal:
        return Check(name="Git", outcome="problem", detail=refusal.message)
    if tuple(map(int, re.findall(r"\d+", version)[:2])) >= OLDEST_GIT:
        return Check(name="Git", outcome="ok", detail=version)
    major, minor = OLDEST_GIT
    advice = (
        f"Install Git {major}.{minor} or later: older ones cannot sync a commit, or merge without a checkout."
    )
    return Check(name="Git", outcome="problem", detail=version, advice=advice)


def _sandbox(found: SandboxView) -> Check:
    return Check(
        name="Sandbox",
        outcome="ok" if found.level == "full" else "warning",
        detail=found.summary,
        advice=found.advice,
    )


def _search() -> Check:
    if shutil.which("rg"):
        return Check(name="Search", outcome="ok", detail="ripgrep")
    return Check(
        name="Search", outcome="warning", detail="git grep", advice="Install ripgrep, which is faster."
    )


def _disk(home: Home) -> Check:
    free = shutil.disk_usage(home.state).free / GIB
    detail = f"{free:.1f} GiB free in {home.state}"
    if free >= 1:
        return Check(name="Disk", outcome="ok", detail=detail)
    return Check(
        name="Disk", outcome="warning", detail=detail, advice="Free some: a turn stops when it cannot record."
    )


def _checkpoints(service: Service) -> Check:
    sizes = {
        name: service.sessions.store(name).bytes_on_disk() / MIB
        for name in checkpointed_projects(service.home)
    }
    largest = [f"{name} {sizes[name]:.1f} MiB" for name in sorted(sizes, key=lambda name: -sizes[name])]
    detail = f"{sum(sizes.values()):.1f} MiB in all" + (f": {name_some(largest)}" if sizes else "")
    return Check(name="Checkpoints", outcome="ok", detail=detail)


def _own_tools(service: Service, caller: Caller, project: Path | None) -> list[Check]:
    try:
        found, problems = own_tools(service.home, service.resolve(project, caller, whole=False))
    except Failure:
        return []  # The check of the settings has said why.
    working = [Check(name="Your tools", outcome="ok", detail=", ".join(found))] if found else []
    return working + [Check(name="Your tools", outcome="warning", detail=problem) for problem in problems]


def _inherited(service: Service, caller: Caller, project: Path | None, start: str) -> list[Check]:
    """Reports on other tools' files, with a line for each file, state and reason."""
    try:
        found, problems = inherited.survey(service, caller, project, start)
    except Failure:
        return []  # The check of the settings has said why.
    names: dict[tuple[str, str, str], list[str]] = {}
    for item in found:
        reason = item.detail if item.state == "no_equivalent" else ""
        names.setdefault((item.source, item.state, reason), []).append(item.name)
    checks = [
        Check(
            name="Inherited",
            outcome="ok" if state in ("applied", "accepted", "declined") else "warning",
            detail=f"{source}, {INHERITED[state]}: {', '.join(dict.fromkeys(listed))}. {reason}".strip(),
            advice=_ADVICE.get(state) or _ADVICE.get(listed[-1]),
        )
        for (source, state, reason), listed in names.items()
    ]
    return checks + [Check(name="Inherited", outcome="warning", detail=problem) for problem in problems]


async def _model(service: Service, caller: Caller, project: Path | None) -> list[Check]:
    try:
        resolved = service.resolve(project, caller)
    except Failure as refusal:
        return [Check(name="Settings", outcome="problem", detail=refusal.message)]
    checks = [Check(name="Settings", outcome="warning", detail=warning) for warning in resolved.warnings]
    if not resolved.configured:
        return [
            *checks,
            Check(
                name="Model", outcome="problem", detail="None is set up.", advice="Run `tinyharness setup`."
            ),
        ]
    settings = resolved.settings
    try:
        models = await list_models(service, service.keys.endpoint_for(settings))
    except Failure as refusal:
        return [*checks, Check(name="Model", outcome="problem", detail=refusal.message)]
    # Ollama lists a name with its tag, Anthropic with its date, and the clouds list nothing.
    names = {*models, *(re.sub(r":latest$|-\d{8}$", "", model) for model in models)}
    if settings.model in names or (models and not settings.model) or (settings.server.account and not models):
        return [
            *checks,
            Check(name="Model", outcome="ok", detail=f"{settings.model_label} at {settings.url}"),
        ]
    detail = f"{settings.url} answers, but does not list {settings.model or 'any model'}."
    return [
        *checks,
        Check(name="Model", outcome="warning", detail=detail, advice="Choose one with `tinyharness setup`."),
    ]
