"""The `web_fetch` tool. A redirect that needs its own approval becomes a new call."""

from msgspec.structs import replace

from protocol import jobs as j
from protocol.conversation import ToolCall
from protocol.tools.web_fetch import WebFetch
from supervisor.agent.tools.handler import Finished, Prepared, handles
from supervisor.agent.tools.handlers.in_worker import InWorker
from supervisor.base import tool_calls
from supervisor.policy.subjects import Page, ruled_hosts

REDIRECTS_JUDGED = 10


@handles(WebFetch)
class WebFetchHandler(InWorker[WebFetch]):
    def order(self, prepared: Prepared) -> j.Act:
        hosts = ruled_hosts(self.context.turn.settings)
        return replace(super().order(prepared), private=Page(self.tool).is_private, ruled_hosts=hosts)

    async def run(self, prepared: Prepared) -> Finished:
        finished = await super().run(prepared)
        onward = finished.outcome.data.get("next")
        turn = self.context.turn
        call = self.call
        attempt = self.operation.attempt
        hops = sum(
            (op.attempt, op.call and op.call.id) == (attempt, call.id) for op in turn.operations.values()
        )
        if not (finished.outcome.failed and isinstance(onward, dict)) or hops > REDIRECTS_JUDGED:
            return finished
        again = ToolCall(call.id, call.name, call.arguments | onward)
        proposed = tool_calls.proposed(
            turn.id, turn.next_operation_id(), "tool", attempt, again, self.operation.id
        )
        return Finished(finished.outcome, [proposed])
