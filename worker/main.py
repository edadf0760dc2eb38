"""A worker's life: import everything while it is a spare, take one job, confine itself, do the job."""

import contextlib
import os
import socket
import ssl
import tempfile

import trio

from protocol.channel import Channel
from protocol.frames import OUTBOUND_LIMIT, BlockingChannel
from protocol.jobs import Heartbeat, Job, Refuse, SurveyJob, TrialJob, WorktreeJob
from worker import errands
from worker.link import Link
from worker.network import load_certificates
from worker.orders import take_orders
from worker.provider import prices
from worker.sandbox.confine import confine_worker


def main() -> None:
    certificates = load_certificates()
    prices.load()
    pipe = BlockingChannel(socket.socket(fileno=os.dup(0)))
    with contextlib.suppress(EOFError, ConnectionError):
        pipe.send(Heartbeat())
        job: Job = pipe.receive(Job)
        try:
            confine_worker(job.policy)
        except OSError as error:
            return pipe.send(Refuse(str(error)))
        tempfile.tempdir = job.policy.temporary
        trio.run(_work, job, pipe.socket, certificates)


async def _work(job: Job, pipe: socket.socket, certificates: ssl.SSLContext) -> None:
    link = Link(Channel.over(pipe, OUTBOUND_LIMIT))
    async with trio.open_nursery() as nursery:
        nursery.start_soon(link.listen)
        nursery.start_soon(link.beat)
        match job:
            case WorktreeJob():
                await take_orders(job, link, certificates)
            case SurveyJob():
                await link.tell(await errands.survey(job, certificates))
            case TrialJob():
                await link.tell(await errands.trial(job, certificates))
