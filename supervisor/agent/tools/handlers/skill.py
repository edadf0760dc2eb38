"""The `skill` tool. The supervisor reads the files, since they lie outside every sandbox."""

import trio

from protocol.tools.outcome import Outcome
from protocol.tools.skill import Skill
from supervisor.agent.tools.handler import Finished, Handler, Prepared, handles


@handles(Skill)
class SkillHandler(Handler[Skill]):
    async def run(self, prepared: Prepared) -> Finished:
        skills = self.context.resolved.inherited.skills
        return Finished(Outcome(await trio.to_thread.run_sync(skills.load, self.tool)))
