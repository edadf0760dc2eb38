"""The `web_search` tool. A provider's own search is a request of its own, made once the call is allowed."""

import dataclasses

from protocol import jobs as j
from protocol.conversation import Prompt
from protocol.search_services import SEARCH_SERVICES
from protocol.tools.outcome import Outcome, ToolError
from protocol.tools.web_search import WebSearch
from supervisor.agent.model import prompts
from supervisor.agent.model.model_request import Request
from supervisor.agent.tools.handler import Finished, Handler, Prepared, handles
from supervisor.base.wording import clipped_result
from supervisor.service import NO_CALLER


@handles(WebSearch)
class WebSearchHandler(Handler[WebSearch]):
    async def prepare_further(self, prepared: Prepared) -> Prepared:
        settings = self.context.turn.settings
        if not settings.searches_with_the_provider:
            self._account()  # A missing key is reported before the user is asked.
        return dataclasses.replace(prepared, scope=settings.search_address)

    async def run(self, prepared: Prepared) -> Finished | None:
        if self.context.turn.settings.searches_with_the_provider:
            return await self._with_the_provider()
        order = j.Act(self.operation.id, self.call, search=self._account())
        return Finished((await self.toolbox.worker.ask(order, j.Report)).outcome)

    async def _with_the_provider(self) -> Finished | None:
        request = Request("search", prompts.SEARCH, [Prompt(self.tool.query)], within=self.operation.id)
        reply = await self.toolbox.model.ask(lambda _: request)
        if not self.context.turn.operations[self.operation.id].is_open:
            return None  # The request's failure has ended the call.
        if isinstance(reply, j.FailAttempt):
            return Finished(Outcome.failure(reply.reason))
        return Finished(Outcome({"found": clipped_result(reply.text)}))

    def _account(self) -> j.SearchAccount:
        chosen = self.context.turn.settings.web_search
        service = self.context.service
        if chosen.service is None:
            raise ToolError("No search service is set up.")
        variable = SEARCH_SERVICES[chosen.service].key_variable
        key = (
            service.keys.key_for(chosen.address)
            or service.environment_of(NO_CALLER).get(variable, "").strip()
        )
        if variable and not (key and key.isascii() and key.isprintable()):
            raise ToolError(
                f"There is no usable key for the search. The user can set {variable}, or run /websearch."
            )
        service.redactor.learn(key)
        return j.SearchAccount(chosen.service, chosen.address, key)
