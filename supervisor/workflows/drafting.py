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
    messages = [
        f"{'User' if isinstance(message, Prompt) else 'Agent'}: {message.text[:3000]}"
        for message in history(session)
        if isinstance(message, Prompt | Reply) and message.text
    ]
    return f"{messages[0] if messages else ''}\n\n" + "\n\n".join(messages[1:])[-_TRANSCRIPT_CHARACTERS:]


def _fallback_note(session: Session) -> dict[str, str]:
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


async def reset_conversation(run: Run, *, dry_run: bool = False) -> str:
    conversation, fallback = await run.sync_step(
        lambda: (_conversation(run.state), _fallback_note(run.state))
    )
    draft = await run.ask("Write a note to carry on from", r.SideQuery(CONTINUATION, conversation))
    note = documents.with_sections(draft, fallback)
    path = await artifacts.write(run, "continue.md", note)
    if not dry_run:
        await run.sync_step(lambda: None, r.ConversationCleared(f"Carry on from this note.\n\n{note}"))
    return path


async def reset(run: Run) -> Report:
    path = await reset_conversation(run, dry_run=run.options["dry_run"])
    wrote = (
        f"Wrote `{path}`{'' if run.turns[0].answer else ', as an outline, since the model gave no draft'}."
    )
    if run.options["dry_run"]:
        return Report(f"{wrote} The conversation is as it was.")
    return Report(f"{wrote} The model now knows only that note.")


async def handoff(run: Run) -> Report:
    if not (change := await artifacts.unmerged_diff(run)):
        return Report("The session has no changes that your branch lacks.", succeeded=False)
    title, subjects = await run.sync_step(
        lambda: (titles.of_the_work(run.state), commit_messages.subjects(run.state, 0))
    )
    fallback = {
        "Commit Message": title,
        "Changelog Bullets": "\n".join(f"- {subject}" for subject in subjects),
        "X Post": title,
        "Testing": "Not stated.",
    }
    draft = await run.ask(run.line, r.SideQuery(HANDOFF, f"The task: {title}\n\nThe change:\n{change}"))
    document = documents.with_sections(draft, fallback)
    saved = ""
    if run.options["save"]:
        path = await artifacts.keep(run, "handoff", ".md", document)
        saved = f"\n\nSaved as `{path}`."
    return Report((document.removeprefix(draft.strip()) + saved).strip(), result=document)
