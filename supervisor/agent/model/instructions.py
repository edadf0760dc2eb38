"""What the model is told besides the prompts: instruction files, notes, a failed commit, the map."""

import hashlib
import os
import posixpath
from collections.abc import Callable, Iterator
from pathlib import Path

import trio

from protocol import jobs as j
from protocol import records as r
from protocol.errors import Refusal
from protocol.session import Session, Turn
from protocol.states import TurnState
from supervisor.agent.turn.context import TurnContext
from supervisor.config.compat import instruction_files
from supervisor.config.files import read_inside
from supervisor.config.notes import Notes
from supervisor.config.resolve import Resolved
from supervisor.git.source import is_ignored
from supervisor.policy import permissions
from supervisor.processes.workers import Worker
from supervisor.service import NO_CALLER, Service

FILE_CHARACTERS = 32 * 1024
_NAMES = ("agents.md", "claude.md")
_INDEX_AHEAD_SECONDS = 0.1


def read_clipped(path: Path, root: Path) -> str:
    text = read_inside(path, root, may_guess=True)
    if len(text) <= FILE_CHARACTERS:
        return text
    return f"{text[:FILE_CHARACTERS]}\n[Cut off. Read the file for the rest.]"


def _candidates(folder: Path) -> list[Path]:
    """Lists a folder's instruction files, the preferred one first."""
    try:
        names = [name for name in os.listdir(folder) if name.lower() in _NAMES]
    except OSError:
        return []
    return [folder / name for name in sorted(names, key=lambda name: (_NAMES.index(name.lower()), name))]


def _instruction_file(
    folder: Path, root: Path, counts: Callable[[Path], bool] = lambda _: True
) -> tuple[Path, str] | None:
    for file in _candidates(folder):
        if counts(file) and (text := read_clipped(file, root)):
            return file, text
    return None


def _project_instructions(session: Session, folder: str) -> tuple[Path, str] | None:
    """Reads a folder's instruction file. One that Git ignores is only in the checkout, and applies too."""
    worktree = Path(session.folder)
    project = Path(session.origin.project)

    def is_only_in_the_checkout(path: Path) -> bool:
        """A link may lead to another instruction file, and never to an ignored file such as `.env`."""
        return path.resolve().suffix.lower() == ".md" and is_ignored(project, path)

    if session.worktree_is_deferred:
        copied = _instruction_file(project / folder, project, _is_the_same_in_a_copy)
    else:
        copied = _instruction_file(worktree / folder, worktree)
    own = _instruction_file(project / folder, project, is_only_in_the_checkout)
    found = [file for file in (copied, own) if file]
    return min(found, key=lambda file: _NAMES.index(file[0].name.lower()), default=None)


def _is_the_same_in_a_copy(path: Path) -> bool:
    """A link counts only to an instruction file beside it. Any other could lead to an ignored file."""
    target = Path(os.path.realpath(path))
    return target.parent == path.parent and target.name.lower() in _NAMES


def can_be_read_from_the_checkout(session: Session) -> bool:
    folders = (Path(session.origin.project, folder) for folder in _folders_on_the_way(session))
    return all(_is_the_same_in_a_copy(file) for folder in folders for file in _candidates(folder))


def _folders_on_the_way(session: Session) -> list[str]:
    """Returns the root, and each folder down to the one in which the user started."""
    parts = Path(session.origin.subfolder).parts
    return ["/".join(parts[:depth]) for depth in range(len(parts) + 1)]


def _on_the_way(session: Session) -> dict[str, str]:
    found = ((folder, _project_instructions(session, folder)) for folder in _folders_on_the_way(session))
    return {posixpath.join(folder, file[0].name): file[1] for folder, file in found if file}


def _skills_and_subagents(resolved: Resolved) -> tuple[dict[str, str], tuple[r.Subagent, ...]]:
    """Returns the lists of skills and subagents that the model reads, and the subagents themselves."""
    settings = resolved.settings
    inherited = resolved.inherited

    def is_offered(tool: str, name: str) -> bool:
        rule = permissions.ruling(settings.permissions, tool, name)
        return tool in settings.tools and not (rule and rule.action == "deny")

    skills = {name: skill for name, skill in inherited.skills.by_name.items() if is_offered("skill", name)}
    agents = {
        name: agent
        for name, agent in inherited.agents.items()
        if agent.mode != "primary"
        and name != settings.agent
        and is_offered("task", name)
        and f"agent.{name}" not in inherited.unusable
    }
    lists = {
        "the list of skills, for the skill tool": "\n".join(
            f"- {name}: {skill.description}" for name, skill in skills.items()
        ),
        "the list of agents, for the task tool": "\n".join(
            f"- {name}: {agent.description or ''}" for name, agent in agents.items()
        ),
    }
    return lists, tuple(
        r.Subagent(name, agent.prompt, inherited.permissions(name)) for name, agent in agents.items()
    )


def gather(service: Service, session: Session, resolved: Resolved) -> r.InstructionsLoaded:
    worktree = Path(session.folder)
    project = Path(session.origin.project)
    environment = service.environment_of(NO_CALLER)
    agent = resolved.settings.agent
    folders = [service.home.profile(), *instruction_files.user_folders(resolved.config.inherit, environment)]
    own = next(filter(None, (_instruction_file(folder, Path("/")) for folder in folders)), None)
    lists, subagents = _skills_and_subagents(resolved)
    named = instruction_files.matching(resolved.inherited.instructions, worktree, project, environment)
    notes = Notes(service.home, session.origin.project_key, resolved.smallharness)
    found = {
        f"the agent {agent}, which you are": resolved.inherited.agents[agent].prompt,
        "the user's own instructions": own[1] if own else "",
        **_on_the_way(session),
        **{file.name: read_clipped(file.path, file.root) for file in named},
        ".small-harness/prompt.md": read_clipped(project / ".small-harness/prompt.md", project),
        "the user's notes": "\n".join(f"- {text}" for text in notes.by_id.values()),
        **lists,
    }
    instructions = tuple(r.Instruction(source, text) for source, text in found.items() if text)
    return service.redactor.struct(r.InstructionsLoaded(instructions, subagents))


async def load(
    context: TurnContext,
    worker: Worker,
    job: j.WorktreeJob,
    window: int | None,
    is_guarded: Callable[[str], bool],
) -> None:
    """Records the instructions before a turn's first request, so later file edits do not affect it."""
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
    is_first = not any(
        interjection.source == "map"
        for earlier in state.remembered_turns
        for interjection in earlier.interjections
    )
    if wants_a_map(turn) and is_first and (memory.auto_index or await trio.Path(job.index_file).exists()):
        # At about four bytes a token, that is an eighth of the window.
        size = min(memory.max_injected_bytes, window // 2) if window else memory.max_injected_bytes
        order = j.AskMap("map", turn.task[:2000], _INDEX_AHEAD_SECONDS, size)
        lines = (await worker.ask(order, j.MapText)).text[:size].split("\n")
        if outline := "\n".join(line for line in lines if not is_guarded(line.partition(": ")[0])):
            await context.advance(
                r.Interjected(turn.id, "map", f"Files that may matter, with what they define:\n{outline}")
            )


def wants_a_map(turn: Turn) -> bool:
    memory = turn.settings.project_memory
    return memory.enabled and memory.auto_inject and turn.settings.shares_context


def _failed_commit(session: Session, turn: Turn) -> r.Interjected | None:
    """Tells the model that the last commit failed. That came after its last reply, so it cannot know."""
    last = next(reversed(session.carried_by(turn.id)), None)
    if last is None or last.state is not TurnState.COMPLETED_UNCOMMITTED:
        return None
    if any(
        interjection.key == last.id
        for earlier in session.remembered_turns
        for interjection in earlier.interjections
    ):
        return None
    text = f"The changes of the turn before are not committed:\n{last.reason}"
    return r.Interjected(turn.id, "rules", text, last.id)


def rules_near(session: Session, turn: Turn, paths: list[Path]) -> Iterator[r.Record]:
    """Yields the instruction files of the folders above these paths, each once unless it changes."""
    worktree = Path(session.folder)
    told = {
        interjection.key
        for earlier in session.remembered_turns
        for interjection in earlier.interjections
        if interjection.source == "rules"
    }
    for folder in sorted(
        {folder for path in paths for folder in (path, *path.parents) if worktree in folder.parents}
    ):
        name = str(folder.relative_to(worktree))
        if Path(session.origin.subfolder).is_relative_to(name):  # It is in the system prompt.
            continue
        try:
            file, text = _project_instructions(session, name) or (folder, "")
            message = text and f"Instructions for {name}/, from its {file.name}:\n{text}"
        except Refusal as refusal:
            message = refusal.message
        key = hashlib.sha256(message.encode()).hexdigest()
        if message and key not in told:
            yield r.Interjected(turn.id, "rules", message, key)
