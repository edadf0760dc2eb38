"""The `skill` tool. The supervisor reads the files, since they may lie outside every sandbox."""

from pathlib import Path

import trio

from protocol import records as r
from protocol.tools.outcome import Outcome
from protocol.tools.skill import Skill
from supervisor.agent.tools.handler import Finished, Handler, Prepared, handles


@handles(Skill)
class SkillHandler(Handler[Skill]):
    async def run(self, prepared: Prepared) -> Finished:
        skills = self.context.resolved.inherited.skills
        result = await trio.to_thread.run_sync(skills.load, self.tool)
        main_file = skills.by_name[self.tool.skill].file
        folder = main_file.parent
        if copy := self._copy_in_the_worktree(main_file):
            return Finished(Outcome(result | {"folder": str(copy.parent)}))
        if not self.toolbox.shell.confinement.may_show_a_skill(folder):
            return Finished(Outcome(result))
        is_new = str(folder) not in self.context.session.state.skill_folders
        return Finished(Outcome(result | {"folder": str(folder)}), [r.SkillLoaded(str(folder))] * is_new)

    def _copy_in_the_worktree(self, file: Path) -> Path | None:
        """A project's script may find the project by its own place, and must then find the worktree."""
        origin = self.context.session.state.origin
        if not file.is_relative_to(origin.project):
            return None
        copy = origin.folder / file.relative_to(origin.project)
        return copy if copy.is_file() else None
