"""`/reset` and `/handoff`: a model writes up where the work stands."""

from protocol import records as r
from protocol.conversation import Prompt, Reply
from protocol.history import history
from protocol.session import Session
from supervisor.base import wording
from supervisor.sessions import titles
from supervisor.workflows import artifacts, documents
from supervisor.workflows.run import Report, Run
from supervisor.worktrees import commit_messages

_TRANSCRIPT_CHARACTERS = 24_000
CONTINUATION = """\
You write the note from which a coding agent carries on, with no other memory of this session. Use these \
Markdown headings: Done, In Progress, Key Decisions, Next Steps, Key Files. Keep names and numbers exact."""
HANDOFF = """\
You describe a change for other people. Use these Markdown headings: Commit Message, Changelog Bullets, \
X Post, Testing. Say only what the diff shows, and claim no test that you were not told was run."""


def _conversation(session: Session) -> str:
    said = [
        f"{'User' if isinstance(each, Prompt) else 'Agent'}: {each.text[:3000]}"
        for each in history(session)
        if isinstance(each, Prompt | Reply) and each.text
    ]
    return f"{said[0] if said else ''}\n\n" + "\n\n".join(said[1:])[-_TRANSCRIPT_CHARACTERS:]


def _plain_note(session: Session) -> dict[str, str]:
    turns = [turn for turn in session.remembered_turns if turn.kind == "prompt" and not turn.undone][-20:]
    files = dict.fromkeys(change.path for turn in turns for change in turn.changes.listed[:20])
    asked = [f"- {wording.one_line(turn.task, 200)}" for turn in turns]
    return {
        "Done": "\n".join(line for line, turn in zip(asked, turns, strict=True) if turn.answer)
        or "Nothing yet.",
        "In Progress": "\n".join(asked[-1:]) or "Nothing.",
        "Key Decisions": "None was recorded.",
        "Next Steps": session.goal or "Ask the user.",
        "Key Files": "\n".join(f"- {path}" for path in files) or "None.",
    }


async def start_afresh(run: Run, *, dry_run: bool = False) -> str:
    conversation, plain = await run.look(lambda: (_conversation(run.state), _plain_note(run.state)))
    note = documents.with_sections(
        await run.ask("Write a note to carry on from", r.SideQuery(CONTINUATION, conversation)), plain
    )
    path = await artifacts.write(run, "continue.md", note)
    if not dry_run:
        await run.look(lambda: None, r.ConversationCleared(f"Carry on from this note.\n\n{note}"))
    return path


async def reset(run: Run) -> Report:
    path = await start_afresh(run, dry_run=run.options["dry_run"])
    then = (
        "The conversation is as it was." if run.options["dry_run"] else "The model now knows only that note."
    )
    return Report(f"Wrote `{path}`. {then}")


async def handoff(run: Run) -> Report:
    if not (change := await artifacts.the_change(run)):
        return Report("The session has no changes that your branch lacks.", succeeded=False)
    title, subjects = await run.look(
        lambda: (titles.title(run.state), commit_messages.subjects(run.state, 0))
    )
    plain = {
        "Commit Message": title,
        "Changelog Bullets": "\n".join(f"- {each}" for each in subjects),
        "X Post": title,
        "Testing": "Not stated.",
    }
    draft = await run.ask(run.line, r.SideQuery(HANDOFF, f"The task: {title}\n\nThe change:\n{change}"))
    whole = documents.with_sections(draft, plain)
    saved = (
        f"\n\nSaved as `{await artifacts.keep(run, 'handoff', '.md', whole)}`." if run.options["save"] else ""
    )
    return Report((whole.removeprefix(draft.strip()) + saved).strip(), result=whole)
