"""Drafting a proposal for each pattern that keeps recurring in the journals."""

import hashlib
from collections.abc import Iterable, Iterator

import msgspec

from protocol.home import Home
from protocol.preferences import Config
from protocol.views import Citation
from supervisor.base.wording import name_some, one_line
from supervisor.config.files import normalize_newlines
from supervisor.config.layers import user_layer
from supervisor.config.notes import Notes
from supervisor.config.tier_order import TIERS
from supervisor.policy.grants import label_of
from supervisor.recall import terms
from supervisor.recall.patterns import Pattern
from supervisor.suggestions import edits


class Draft(msgspec.Struct, frozen=True):
    id: str
    title: str
    why: str
    edit: edits.AnyEdit
    evidence: list[Citation]


def drafts(home: Home, patterns: list[Pattern]) -> Iterator[Draft]:
    for pattern in _group_undos(patterns):
        name = hashlib.sha256(
            repr((pattern.kind, pattern.project_key, pattern.key.partition("\0")[0])).encode()
        ).hexdigest()[:8]
        if drafted := _draft(home, pattern, name):
            title, happened, edit = drafted
            why = f"{happened} {pattern.times} times, in {pattern.sessions} sessions."
            yield Draft(name, title, why, edit, pattern.evidence)


def _group_undos(patterns: list[Pattern]) -> Iterable[Pattern]:
    """Files that were undone in the same turns make one proposal."""
    together: dict[object, Pattern] = {}
    for pattern in patterns:
        group = tuple(cited.turn for cited in pattern.evidence) if pattern.kind == "undone" else pattern[:3]
        earlier = together.get(group)
        together[group] = earlier._replace(key=f"{earlier.key}\0{pattern.key}") if earlier else pattern
    return together.values()


def _draft(home: Home, pattern: Pattern, name: str) -> tuple[str, str, edits.AnyEdit] | None:
    key = pattern.key
    latest = pattern.evidence[0].snippet
    profile = home.active_profile

    def note(text: str) -> edits.AddNote:
        return edits.AddNote(pattern.project_key, name, text)

    match pattern.kind:
        case "allowed":
            return (
                f"Allow {label_of(key)}, in every project",
                "You never denied it, and allowed it",
                edits.AllowRule(profile, key),
            )
        case "failed":
            text = f"The command `{key}` keeps failing in this project ({latest}). Find another way."
            return f"Tell the model that `{key}` fails", "It never worked, and failed", note(text)
        case "corrected" if latest not in Notes(home, pattern.project_key).by_id.values():
            return f"Remember “{one_line(latest, 80)}”", "You said so", note(latest)
        case "undone":
            paths = name_some(key.split("\0"))
            text = f"The user has often undone changes to {paths}. Say what you plan there, and ask first."
            return f"Have the model ask before it changes {paths}", "You undid such a turn", note(text)
        case "repeated":
            command = "-".join(terms.query_terms(latest)[:3])[:40]
            edit = edits.AddCommand(profile, command, normalize_newlines(latest))
            if command and not edit.file(home).exists():
                return f"Make this prompt the command /{command}", "You typed it", edit
        case "escalated":
            return _draft_tier_raise(home, *key.split(" ", 1))
    return None


def _is_local(config: Config, backend: str) -> bool | None:
    """Returns None for a backend that the config does not know."""
    server = config.backends.get(config.backend_named(backend))
    return server.local if server else None


def _draft_tier_raise(home: Home, named: str, model: str) -> tuple[str, str, edits.AnyEdit] | None:
    own = msgspec.convert(user_layer(home).values, Config)
    tier = next(name for name in TIERS if name == named)
    weak, *above = (getattr(own.model_system.coders, name) for name in TIERS[TIERS.index(tier) :])
    strong = next((ref for ref in above if ref and ref.model != model), None)
    if not (weak and weak.model == model and strong):
        return None
    was_local = _is_local(own, weak.backend)
    is_local = _is_local(own, strong.backend)
    if was_local is not False and not is_local and not own.model_system.allow_cloud:
        return None
    edit = edits.RaiseTier(home.active_profile, tier, msgspec.to_builtins(weak), msgspec.to_builtins(strong))
    return f"Give the {tier} tier {strong.model}", f"A turn had to be taken from {model}", edit
