"""The `question` tool. The user's answer becomes its result."""

import dataclasses

from protocol import records as r
from protocol.tools.question import Question
from supervisor.agent.tools.handler import Handler, Prepared, handles
from supervisor.policy.verdicts import Deny


@handles(Question)
class QuestionHandler(Handler[Question]):
    async def prepare(self) -> Prepared:
        if self.context.turn.options.unattended:
            reason = "Nobody is there to answer. Decide for yourself, and say what you assumed."
            return Prepared(self.tool, Deny(reason))
        asked = r.QuestionAsked(self.context.id, self.operation.id)
        return dataclasses.replace(await super().prepare(), waits_with=(asked,))
