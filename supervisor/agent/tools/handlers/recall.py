"""The `recall` tool. The supervisor searches, since no sandbox can read the journals."""

from protocol.tools.outcome import Outcome
from protocol.tools.recall import Recall
from supervisor.agent.tools.handler import Finished, Handler, Prepared, handles
from supervisor.recall.search import Filters, search

HITS = 8


@handles(Recall)
class RecallHandler(Handler[Recall]):
    async def run(self, prepared: Prepared) -> Finished:
        origin = self.context.session.state.origin
        filters = Filters(origin.project, origin.project_key, but_turn=self.context.id)
        query = self.tool.query[:2000]
        hits = await self.context.service.index.read(lambda database: search(database, query, filters, HITS))
        lines = (
            f"{hit.at[:10]}, {hit.title}{' (undone)' if hit.undone else ''}: {hit.snippet}" for hit in hits
        )
        return Finished(Outcome({"output": "\n".join(lines) or "Nothing was found."}))
