"""What the model is told besides the prompts: instruction files, notes, a failed commit, the map."""

import hashlib
import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import trio
from wcmatch import glob

from protocol import jobs as j
from protocol import records as r
from protocol.errors import Refusal
from protocol.session import Session, Turn
from protocol.states import TurnState
from supervisor.agent.turn.context import TurnContext
from supervisor.config.compat.places import config_folder
from supervisor.config.files import read_inside
from supervisor.config.notes import Notes
from supervisor.config.resolve import Resolved
from supervisor.policy import permissions
from supervisor.processes.workers import Worker
from supervisor.service import NOBODY, Service

FILE_CHARACTERS = 32 * 1024
FILES_OF_A_PATTERN = 50
_NAMES = ("agents.md", "claude.md")
_INDEX_AHEAD_SECONDS = 0.1


def read_clipped(path: Path, root: Path) -> str:
    text = read_inside(path, root, may_guess=True)
    return (
        text
        if len(text) <= FILE_CHARACTERS
        else f"{text[:FILE_CHARACTERS]}\n[Cut off. Read the file for the rest.]"
    )


def _instruction_file(folder: Path, root: Path) -> tuple[Path, str] | None:
    try:
        present = sorted(
            (_NAMES.index(name.lower()), name) for name in os.listdir(folder) if name.lower() in _NAMES
        )
    except OSError:
        return None
    return next(
        ((folder / name, text) for _, name in present if (text := read_clipped(folder / name, root))), None
    )


def _named_by_opencode(resolved: Resolved, session: Session, user: Path) -> dict[str, str]:
    """A project's own patterns are looked for in the worktree, where the model could read them anyway."""
    found: dict[str, str] = {}
    for pattern, scope in resolved.inherited.instructions:
        base = Path(session.folder if scope == "project" else session.origin.project)
        root = Path("/") if pattern.startswith(("/", "~")) or ".." in pattern else base
        whole = f"{glob.escape(str(user))}{pattern[1:]}" if pattern.startswith("~/") else pattern
        names = glob.iglob(whole, flags=glob.GLOBSTAR | glob.BRACE, root_dir=base)
        found |= {
            name: read_clipped(base / name, root)
            for name in sorted(itertools.islice(names, FILES_OF_A_PATTERN))
        }
    return found


def _on_offer(resolved: Resolved) -> tuple[dict[str, str], tuple[r.Subagent, ...]]:
    """The skills and the helpers, each in a line."""
    settings = resolved.settings
    inherited = resolved.inherited

    def is_offered(tool: str, name: str) -> bool:
        rule = permissions.ruling(settings.permissions, tool, name)
        return tool in settings.tools and not (rule and rule.action == "deny")

    skills = {name: each for name, each in inherited.skills.by_name.items() if is_offered("skill", name)}
    agents = {
        name: each
        for name, each in inherited.agents.items()
        if each.mode != "primary"
        and name != settings.agent
        and is_offered("task", name)
        and f"agent.{name}" not in inherited.unusable
    }
    lists = {
        "the list of skills, for the skill tool": "\n".join(
            f"- {name}: {each.description}" for name, each in skills.items()
        ),
        "the list of agents, for the task tool": "\n".join(
            f"- {name}: {each.description or ''}" for name, each in agents.items()
        ),
    }
    return lists, tuple(
        r.Subagent(name, each.prompt, inherited.permissions(name)) for name, each in agents.items()
    )


def gather(service: Service, session: Session, resolved: Resolved) -> r.InstructionsLoaded:
    worktree = Path(session.folder)
    project = Path(session.origin.project)
    environment = service.environment_of(NOBODY)
    agent = resolved.settings.agent
    theirs = config_folder(environment, "opencode") if resolved.config.inherit.opencode else None
    user = Path(environment["HOME"])
    folders = [service.home.profile(), *([theirs, user / ".claude"] if theirs and theirs.is_dir() else [])]
    own = next(filter(None, (_instruction_file(folder, Path("/")) for folder in folders)), None)
    root = _instruction_file(worktree, worktree)
    (lists, helpers) = _on_offer(resolved)
    notes = Notes(service.home, session.origin.project_key, resolved.smallharness)
    found = {
        f"the agent {agent}, which you are": resolved.inherited.agents[agent].prompt,
        "the user's own instructions": own[1] if own else "",
        root[0].name if root else "": root[1] if root else "",
        **_named_by_opencode(resolved, session, user),
        ".small-harness/prompt.md": read_clipped(project / ".small-harness/prompt.md", project),
        "the user's notes": "\n".join(f"- {text}" for text in notes.by_id.values()),
        **lists,
    }
    instructions = tuple(r.Instruction(source, text) for source, text in found.items() if text)
    return service.redactor.struct(r.InstructionsLoaded(instructions, helpers))


async def load(
    context: TurnContext,
    worker: Worker,
    job: j.WorktreeJob,
    window: int | None,
    is_guarded: Callable[[str], bool],
) -> None:
    """Before a turn's first request. From then on it goes by the record, whatever happens to the files."""
    state = context.session.state
    turn = context.turn
    try:
        found = await trio.to_thread.run_sync(gather, context.service, state, context.resolved)
    except Refusal as refusal:
        await context.fail(refusal.message)
    if context.session.redactor.record(found) != r.InstructionsLoaded(state.instructions, state.subagents):
        await context.advance(found)
    if failure := _failed_commit(state, turn):
        await context.advance(failure)
    memory = turn.settings.project_memory
    is_wanted = memory.enabled and memory.auto_inject and turn.settings.shares_context
    is_first = not any(
        interjection.source == "map" for each in state.remembered_turns for interjection in each.interjections
    )
    if is_wanted and is_first and (memory.auto_index or await trio.Path(job.index_file).exists()):
        # At about four bytes a token, that is an eighth of the window.
        size = min(memory.max_injected_bytes, window // 2) if window else memory.max_injected_bytes
        order = j.AskMap("map", turn.task[:2000], _INDEX_AHEAD_SECONDS, size)
        lines = (await worker.ask(order, j.Mapped)).text[:size].split("\n")
        if outline := "\n".join(line for line in lines if not is_guarded(line.partition(": ")[0])):
            await context.advance(
                r.Interjected(turn.id, "map", f"Files that may matter, with what they define:\n{outline}")
            )


def _failed_commit(session: Session, turn: Turn) -> r.Interjected | None:
    """The commit came after the model's last word, so "fix that" would mean nothing to it."""
    last = next(reversed(session.carried_by(turn.id)), None)
    if last is None or last.state is not TurnState.COMPLETED_UNCOMMITTED:
        return None
    if any(
        interjection.key == last.id
        for each in session.remembered_turns
        for interjection in each.interjections
    ):
        return None
    said = f"The changes of the turn before are not committed:\n{last.reason}"
    return r.Interjected(turn.id, "rules", said, last.id)


def rules_near(session: Session, turn: Turn, paths: list[Path]) -> Iterator[r.Record]:
    """The instruction files of the folders above these paths, each once for as long as it stays the same."""
    worktree = Path(session.folder)
    told = {
        interjection.key
        for each in session.remembered_turns
        for interjection in each.interjections
        if interjection.source == "rules"
    }
    for folder in sorted(
        {folder for path in paths for folder in (path, *path.parents) if worktree in folder.parents}
    ):
        try:
            file, text = _instruction_file(folder, worktree) or (folder, "")
            said = text and f"Instructions for {folder.relative_to(worktree)}/, from its {file.name}:\n{text}"
        except Refusal as refusal:
            said = refusal.message
        if said and (key := hashlib.sha256(said.encode()).hexdigest()) not in told:
            yield r.Interjected(turn.id, "rules", said, key)
