"""Listing the proposals, and accepting, rejecting or reverting one."""

import hashlib
from pathlib import Path
from typing import Literal

import msgspec

from protocol.errors import Code, Refusal
from protocol.home import Home
from protocol.requests import AnswerProposal
from protocol.views import Proposal
from supervisor.base.layout import SessionFiles
from supervisor.base.storage import writing_to
from supervisor.config.files import read_json, save, text_diff, write_json
from supervisor.config.layers import user_layer
from supervisor.recall.patterns import patterns
from supervisor.service import Service
from supervisor.suggestions.drafting import Draft, drafts

# What may be done with a proposal in each state.
_CHOICES = {
    "open": ("accept", "reject"),
    "accepted": ("revert",),
    "rejected": ("accept",),
    "reverted": ("accept", "reject"),
}


class _Decided(msgspec.Struct):
    draft: Draft
    is_rejected: bool = False


class _Stored(msgspec.Struct):
    proposals: dict[str, _Decided] = {}


def _file(home: Home) -> Path:
    return home.state / "proposals.json"


async def _all(service: Service) -> tuple[_Stored, dict[str, Draft]]:
    found = await service.index.read(patterns)
    home = service.home
    user_layer(home)  # A config that is malformed is refused, and not edited.
    stored = read_json(_file(home)).convert(_Stored)
    fresh = {each.id: each for each in drafts(home, found) if not each.edit.is_made(home)}
    return stored, fresh | {name: each.draft for name, each in stored.proposals.items()}


def _view(service: Service, draft: Draft, decided: _Decided | None) -> Proposal:
    """Whether it is accepted is read from the file itself, so no crash or edit can make this wrong."""
    home = service.home
    edit = draft.edit
    state: Literal["open", "accepted", "rejected", "reverted"] = "open"
    if decided:
        state = "rejected" if decided.is_rejected else "accepted" if edit.is_made(home) else "reverted"
    file = edit.file(home)
    diff = text_diff(
        str(file).lstrip("/"),
        edit.present(file),
        edit.unmade(file) if state == "accepted" else edit.made(file),
    )
    return Proposal(
        id=draft.id,
        state=state,
        title=draft.title,
        why=draft.why,
        diff=service.redactor.text(diff),
        digest=hashlib.sha256(diff.encode()).hexdigest(),
        evidence=[each for each in draft.evidence if SessionFiles(home, each.session or "").journal.exists()],
    )


async def listed(service: Service) -> list[Proposal]:
    stored, known = await _all(service)
    views = (_view(service, draft, stored.proposals.get(name)) for name, draft in known.items())
    return sorted(views, key=lambda view: view.state != "open")


async def answer(service: Service, request: AnswerProposal) -> Proposal:
    stored, known = await _all(service)
    if (draft := known.get(request.proposal.strip().lower())) is None:
        raise Refusal(
            Code.NOTHING_PENDING,
            f"There is no proposal {request.proposal[:40]!r}. `tinyharness proposals` lists them.",
        )
    shown = _view(service, draft, stored.proposals.get(draft.id))
    if request.choice not in _CHOICES[shown.state]:
        raise Refusal(
            Code.NOTHING_PENDING,
            f"It is {shown.state}, so you can only {' or '.join(_CHOICES[shown.state])} it.",
        )
    if request.digest not in (None, shown.digest):
        raise Refusal(Code.NOTHING_PENDING, "Its diff has changed since it was shown. Look again.")
    file = draft.edit.file(service.home)
    if request.choice == "accept" and draft.edit.would_overwrite(file):
        raise Refusal(Code.CONFLICT, f"{file} has been changed in the same place since. Edit it yourself.")
    # Citations keep their place and lose their words, which must go if their session is deleted.
    bare = [msgspec.structs.replace(each, snippet="", title="") for each in draft.evidence]
    stored.proposals[draft.id] = _Decided(
        msgspec.structs.replace(draft, evidence=bare), request.choice == "reject"
    )
    write_json(_file(service.home), msgspec.to_builtins(stored))
    if request.choice != "reject":
        _write(file, draft.edit.made(file) if request.choice == "accept" else draft.edit.unmade(file))
    return _view(service, draft, stored.proposals[draft.id])


def _write(file: Path, text: str) -> None:
    if text:
        save(file, text)
    else:
        with writing_to(file):
            file.unlink()
