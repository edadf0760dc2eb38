"""The list of all that was found in other tools' files, and accepting a part of it."""

from pathlib import Path

from protocol.errors import Code, Refusal
from protocol.views import Inherited
from supervisor.config.compat import accepted as answers
from supervisor.config.resolve import Resolved
from supervisor.service import Caller, Service
from supervisor.setup import inherited_keys


def _credentials(service: Service, caller: Caller, problems: list[str]) -> list[inherited_keys.Credential]:
    found: list[inherited_keys.Credential] = []
    try:
        found.extend(
            inherited_keys.found(
                service.home, service.environment_of(caller), service.resolve(None, caller, whole=False)
            )
        )
    except Refusal as refusal:
        problems.append(refusal.message)
    return found


def survey(service: Service, caller: Caller, project: Path | None) -> tuple[list[Inherited], list[str]]:
    """And what could not be read."""
    resolved = service.resolve(project, caller, whole=False)
    problems = list[str]()
    found = [
        *resolved.inherited.report(),
        *(each.shown for each in _credentials(service, caller, problems)),
        *resolved.smallharness.report(),
    ]
    unread = [*resolved.inherited.unusable.values(), *resolved.inherited.skills.problems]
    return list(map(service.redactor.struct, found)), [
        *problems,
        *unread,
        *dict.fromkeys(resolved.smallharness.problems),
    ]


def reminder(service: Service, caller: Caller, resolved: Resolved) -> list[str]:
    found = [*resolved.inherited.found, *(each.shown for each in _credentials(service, caller, []))]
    names = ", ".join(each.name for each in found if each.state == "offered")
    return [f"Found, and off until you accept or decline them with /inherit: {names}."] if names else []


def answer(service: Service, caller: Caller, digest: str, accepted: bool) -> None:
    if not digest or digest not in (each.digest for each in survey(service, caller, None)[0]):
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
