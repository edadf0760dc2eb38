"""A worker's loop. It remembers nothing of the conversation: each order brings all that it needs."""

import ssl
from pathlib import Path
from typing import NoReturn

import trio

from protocol import jobs as j
from protocol.backends import Endpoint
from worker.pipe import Link
from worker.provider.client import Provider
from worker.repomap import answers
from worker.repomap.index import Index
from worker.tools.dispatch import Tools


async def take_orders(job: j.WorktreeJob, link: Link, certificates: ssl.SSLContext) -> NoReturn:
    index = Index(Path(job.worktree), Path(job.index_file), job.largest_indexed)
    tools = Tools(job, index, certificates)
    providers: dict[Endpoint, Provider] = {}

    def provider(endpoint: Endpoint) -> Provider:
        if endpoint not in providers:
            providers[endpoint] = Provider(endpoint, certificates)
        return providers[endpoint]

    while True:
        match order := await link.next_order():
            case j.Ask():
                await link.tell(await provider(order.endpoint).attempt(order, link.tell))
            case j.Describe():
                await link.tell(await provider(order.endpoint).discovery.describe(order))
            case j.PlanWrite():
                await link.tell(await trio.to_thread.run_sync(tools.plan, order))
            case j.Act():
                await link.tell(await tools.act(order))
            case j.ActAtOnce():
                for report in await tools.act_at_once(order.orders):
                    await link.tell(report)
            case j.AskMap():
                await link.tell(
                    j.MapText(await trio.to_thread.run_sync(answers.answer, index, order, job.subfolder))
                )
