"""The list of all that was found in other tools' files, and accepting a part of it."""

from pathlib import Path

from protocol.errors import Code, Refusal
from protocol.views import Inherited
from supervisor.config.compat import accepted as answers
from supervisor.config.compat import stored_keys
from supervisor.config.resolve import Resolved
from supervisor.service import Caller, Service


def _credentials(service: Service, caller: Caller, problems: list[str]) -> list[stored_keys.Credential]:
    try:
        environment = service.environment_of(caller)
        own = service.resolve(None, caller, whole=False)
        return stored_keys.find(
            service.home, environment, own.config.inherit, own.inherited.providers, own.smallharness, problems
        )
    except Refusal as refusal:
        problems.append(refusal.message)
        return []


def survey(
    service: Service, caller: Caller, project: Path | None, start: str = ""
) -> tuple[list[Inherited], list[str]]:
    """Returns what was found in other tools' files, and a message for each that could not be read."""
    resolved = service.resolve(project, caller, whole=False, start=start)
    problems = list[str]()
    found = [
        *resolved.inherited.report(),
        *(credential.shown for credential in _credentials(service, caller, problems)),
        *resolved.smallharness.report(),
    ]
    unread = [*resolved.inherited.unusable.values(), *resolved.inherited.skills.problems]
    return list(map(service.redactor.struct, found)), [
        *problems,
        *unread,
        *dict.fromkeys(resolved.smallharness.problems),
    ]


def reminder(service: Service, caller: Caller, resolved: Resolved) -> list[str]:
    found = [
        *resolved.inherited.found,
        *(credential.shown for credential in _credentials(service, caller, [])),
    ]
    names = ", ".join(item.name for item in found if item.state == "offered")
    return [f"Found, and off until you accept or decline them with /inherit: {names}."] if names else []


def answer(
    service: Service, caller: Caller, digest: str, accepted: bool, project: Path | None, start: str
) -> None:
    if not digest or digest not in (item.digest for item in survey(service, caller, project, start)[0]):
        raise Refusal(Code.NOTHING_PENDING, "That has changed since it was shown. Look again.")
    for shown, url, key in _credentials(service, caller, []):
        if shown.digest != digest:
            continue
        if accepted:
            service.keys.remember(url, key)
            service.keys.store(url)
        elif shown.state == "accepted":
            service.keys.forget(url)
    answers.save(service.home, digest, accepted)
