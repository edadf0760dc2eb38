"""The slash commands that go on from an earlier turn, and that try several models."""

import re

from msgspec.structs import replace

from protocol import requests as q
from protocol import views as v
from supervisor.base import wording
from supervisor.commands.invocation import Invocation, SlashCommand, diff_result, table, text_result

_TURN_CHOICES = {"list": "The turns, with their numbers"}
_SKIP = {"--skip-conflicts": "Leave what someone else has changed"}


def _turns(invocation: Invocation) -> v.CommandResult:
    rows = [
        [turn.id.rpartition("-")[2], str(turn.changes.total), wording.one_line(turn.prompt, 60)]
        for turn in invocation.state.started_turns
    ]
    return table(
        "This conversation's turns" if rows else "There is no turn yet.", ["Turn", "Files", "Prompt"], rows
    )


async def fork(invocation: Invocation) -> v.CommandResult:
    if invocation.verb == "list":
        return _turns(invocation)
    made = await invocation.request(q.Fork, invocation.argument or None)
    return v.CommandResult(text=" ".join([f"Now in the fork {made.id}.", *made.notes]), session=made.id)


async def rewind(invocation: Invocation) -> v.CommandResult:
    flags = invocation.flags(invocation.argument, "--skip-conflicts")
    word = flags.prose.lower()
    if word == "list":
        return _turns(invocation)
    turn = None if word in ("", "undo") else word
    view = await invocation.request(q.Rewind, turn, flags.has("--skip-conflicts"), word == "undo")
    advice = "/rewind undo takes that back." if view.rewound else ""
    return replace(text_result(*view.notes, advice), draft=view.draft or None)


async def retry(invocation: Invocation) -> v.CommandResult:
    flags = invocation.flags(invocation.argument, "--skip-conflicts")
    if flags.prose.lower() == "list":
        return _turns(invocation)
    await invocation.request(q.Retry, flags.prose or None, flags.has("--skip-conflicts"))
    return text_result()


async def try_several(invocation: Invocation) -> v.CommandResult:
    if invocation.verb == "keep":
        kept = await invocation.request(q.KeepVariant, invocation.rest.strip())
        text = f"Kept {kept.title}. The others were abandoned, and their branches stay."
        return v.CommandResult(text=text, session=kept.id)
    if invocation.verb not in ("", "diff", "open"):
        models, *prompt = re.split(r"\s--(?:\s|$)", invocation.argument, maxsplit=1)
        if not prompt:
            raise invocation.usage_error("Put -- between the models and the prompt.")
        await invocation.request(q.TrySeveral, prompt[0].strip(), tuple(models.replace(",", " ").split()))
    comparison = await invocation.perform(q.Compare(invocation.state.id))
    if invocation.verb not in ("diff", "open"):
        return _side_by_side(comparison)
    by_number = {str(number): variant for number, variant in enumerate(comparison.variants, 1)}
    if (variant := by_number.get(invocation.rest.strip())) is None:
        raise invocation.usage_error(f"Name a variant by its number, from 1 to {len(by_number)}.")
    if invocation.verb == "open":
        return v.CommandResult(text=f"Now in the variant of {variant.model}.", session=variant.session)
    return (
        diff_result(variant.model, variant.diff) if variant.diff else text_result("It has changed nothing.")
    )


def _side_by_side(comparison: v.Comparison) -> v.CommandResult:
    rows = [
        [
            str(number),
            variant.model,
            "kept" if variant.session == comparison.kept else variant.state.replace("_", " "),
            f"{wording.count(variant.files, 'file')} +{variant.added} -{variant.removed}",
            variant.tests,
            wording.cost(variant.known_usd, is_whole=variant.usage.cost_usd is not None),
        ]
        for number, variant in enumerate(comparison.variants, 1)
    ]
    heading = (
        f"{wording.one_line(comparison.prompt, 80)}\n/try shows this again. Then: /try diff, open or keep N."
    )
    return table(heading, ["", "Model", "State", "Changes", "Tests", "Cost"], rows)


COMMANDS = (
    SlashCommand(
        "/fork",
        "Go on in a new session, from now or from after a turn",
        fork,
        "[TURN]",
        _TURN_CHOICES,
        remote=True,
    ),
    SlashCommand(
        "/rewind",
        "Go back to before a turn, and edit its prompt",
        rewind,
        "[TURN|undo] [--skip-conflicts]",
        _TURN_CHOICES | {"undo": "Take the latest rewind back"} | _SKIP,
        remote=True,
    ),
    SlashCommand(
        "/retry",
        "Go back to before a turn, and send its prompt again",
        retry,
        "[TURN] [--skip-conflicts]",
        _TURN_CHOICES | _SKIP,
        remote=True,
    ),
    SlashCommand(
        "/try",
        "Give one prompt to several models, and compare what they did",
        try_several,
        "[MODEL MODEL… -- PROMPT|diff|open|keep N]",
        {
            "diff": "What one changed",
            "open": "Go to its session",
            "keep": "Go on with one, and end the others",
        },
        remote=True,
    ),
)
