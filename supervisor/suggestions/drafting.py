"""From something that keeps happening to the edit that would spare the user it."""

import hashlib
from collections.abc import Iterable, Iterator

import msgspec

from protocol.home import Home
from protocol.preferences import Config
from protocol.views import Citation
from supervisor.base.wording import name_some, one_line
from supervisor.config.files import as_it_is_read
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
    for pattern in _with_undos_together(patterns):
        name = hashlib.sha256(
            repr((pattern.kind, pattern.project_key, pattern.key.partition("\0")[0])).encode()
        ).hexdigest()[:8]
        if drafted := _draft(home, pattern, name):
            title, happened, edit = drafted
            why = f"{happened} {pattern.times} times, in {pattern.sessions} sessions."
            yield Draft(name, title, why, edit, pattern.evidence)


def _with_undos_together(patterns: list[Pattern]) -> Iterable[Pattern]:
    """Files that were undone in the same turns make one proposal."""
    together: dict[object, Pattern] = {}
    for each in patterns:
        group = tuple(cited.turn for cited in each.evidence) if each.kind == "undone" else each[:3]
        earlier = together.get(group)
        together[group] = earlier._replace(key=f"{earlier.key}\0{each.key}") if earlier else each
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
            command = "-".join(terms.sought(latest)[:3])[:40]
            edit = edits.AddCommand(profile, command, as_it_is_read(latest))
            if command and not edit.file(home).exists():
                return f"Make this prompt the command /{command}", "You typed it", edit
        case "escalated":
            return _raising(home, *key.split(" ", 1))
    return None


def _raising(home: Home, named: str, model: str) -> tuple[str, str, edits.AnyEdit] | None:
    own = msgspec.convert(user_layer(home).values, Config)
    tier = next(each for each in TIERS if each == named)
    weak, *above = (getattr(own.model_system.coders, each) for each in TIERS[TIERS.index(tier) :])
    strong = next((each for each in above if each and each.model != model), None)
    if not (weak and weak.model == model and strong):
        return None
    was_local, is_local = (
        getattr(own.backends.get(own.backend_named(each.backend)), "local", None) for each in (weak, strong)
    )
    if was_local is not False and not is_local and not own.model_system.allow_cloud:
        return None
    edit = edits.RaiseTier(home.active_profile, tier, msgspec.to_builtins(weak), msgspec.to_builtins(strong))
    return f"Give the {tier} tier {strong.model}", f"A turn had to be taken from {model}", edit
