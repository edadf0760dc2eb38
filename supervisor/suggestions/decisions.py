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
from supervisor.base.redaction import Redactor
from supervisor.base.storage import writing_to
from supervisor.config.files import read_json, save, text_diff, write_json
from supervisor.config.layers import user_layer
from supervisor.recall.index import Index
from supervisor.recall.patterns import patterns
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


async def _load(home: Home, index: Index) -> tuple[_Stored, dict[str, Draft]]:
    found = await index.read(patterns)
    user_layer(home)  # A config that is malformed is refused, and not edited.
    stored = read_json(_file(home)).convert(_Stored)
    fresh = {draft.id: draft for draft in drafts(home, found) if not draft.edit.is_applied(home)}
    earlier = {name: decided.draft for name, decided in stored.proposals.items()}
    for name in earlier.keys() & fresh.keys():  # Its edit stays as it was decided, and its evidence grows.
        earlier[name] = msgspec.structs.replace(
            earlier[name], why=fresh[name].why, evidence=fresh[name].evidence
        )
    return stored, fresh | earlier


def _view(home: Home, redactor: Redactor, draft: Draft, decided: _Decided | None) -> Proposal:
    """Describes a proposal. Acceptance is read from the edited file, so no crash can make it wrong."""
    edit = draft.edit
    state: Literal["open", "accepted", "rejected", "reverted"] = "open"
    if decided and decided.is_rejected:
        state = "rejected"
    elif decided:
        state = "accepted" if edit.is_applied(home) else "reverted"
    file = edit.file(home)
    name = str(file).lstrip("/")
    present = edit.present(file)
    other = edit.reverted(file) if state == "accepted" else edit.applied(file)
    diff = text_diff(name, present, other)
    return Proposal(
        id=draft.id,
        state=state,
        title=draft.title,
        why=draft.why,
        diff=redactor.text(diff),
        change=redactor.text(text_diff(name, other, present) if state == "accepted" else diff),
        choices=list(_CHOICES[state]),
        digest=hashlib.sha256(diff.encode()).hexdigest(),
        evidence=[
            citation
            for citation in draft.evidence
            if SessionFiles(home, citation.session or "").journal.exists()
        ],
    )


async def listed(home: Home, index: Index, redactor: Redactor) -> list[Proposal]:
    stored, known = await _load(home, index)
    views = (_view(home, redactor, draft, stored.proposals.get(name)) for name, draft in known.items())
    return sorted(views, key=lambda view: view.state != "open")


async def answer(home: Home, index: Index, redactor: Redactor, request: AnswerProposal) -> Proposal:
    stored, known = await _load(home, index)
    draft = known.get(request.proposal.strip().lower())
    if draft is None:
        raise Refusal(
            Code.NOTHING_PENDING,
            f"There is no proposal {request.proposal[:40]!r}. `tinyharness proposals` lists them.",
        )
    shown = _view(home, redactor, draft, stored.proposals.get(draft.id))
    if request.choice not in _CHOICES[shown.state]:
        raise Refusal(
            Code.NOTHING_PENDING,
            f"It is {shown.state}, so you can only {' or '.join(_CHOICES[shown.state])} it.",
        )
    if request.digest not in (None, shown.digest):
        raise Refusal(Code.NOTHING_PENDING, "Its diff has changed since it was shown. Look again.")
    file = draft.edit.file(home)
    if request.choice == "accept" and draft.edit.would_overwrite(file):
        raise Refusal(Code.CONFLICT, f"{file} has been changed in the same place since. Edit it yourself.")
    # Citations are stored without their text, which must not outlive a deleted session.
    bare = [msgspec.structs.replace(citation, snippet="", title="") for citation in draft.evidence]
    stored.proposals[draft.id] = _Decided(
        msgspec.structs.replace(draft, evidence=bare), request.choice == "reject"
    )
    write_json(_file(home), msgspec.to_builtins(stored))
    if request.choice != "reject":
        _write(file, draft.edit.applied(file) if request.choice == "accept" else draft.edit.reverted(file))
    return _view(home, redactor, draft, stored.proposals[draft.id])


def _write(file: Path, text: str) -> None:
    if text:
        save(file, text)
    else:
        with writing_to(file):
            file.unlink()
