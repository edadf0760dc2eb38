"""A worker takes one job, confines itself and does the job. The forkserver has done the slow start-up."""

import functools
import importlib
import socket
import ssl
import tempfile

import msgspec
import trio

from protocol.channel import Channel
from protocol.frames import OUTBOUND_LIMIT, BlockingChannel
from protocol.jobs import Heartbeat, Job, ListModelsJob, Order, Refuse, TrialJob, WorktreeJob
from worker import forkserver, probes
from worker.network import load_certificates
from worker.orders import take_orders
from worker.pipe import Link
from worker.provider.warmup import warm_up
from worker.sandbox.confine import confine_worker

_IMPORTED_LATE = ("httpcore", "anyio._backends._trio", "encodings.idna", "chardet")


def main() -> None:
    forkserver.serve(functools.partial(live, prepare()))


def prepare() -> ssl.SSLContext:
    """Does the slow first-use work once in the forkserver, so that no worker has to."""
    for module in _IMPORTED_LATE:
        importlib.import_module(module)
    for kind in (Job, Order):
        msgspec.json.Decoder(kind)
    certificates = load_certificates()
    warm_up(certificates)
    return certificates


def live(certificates: ssl.SSLContext, pipe: BlockingChannel) -> None:
    pipe.send(Heartbeat())
    job: Job = pipe.receive(Job)
    try:
        confine_worker(job.policy)
    except OSError as error:
        return pipe.send(Refuse(str(error)))
    tempfile.tempdir = job.policy.temporary
    return trio.run(_work, job, pipe.socket, certificates)


async def _work(job: Job, pipe: socket.socket, certificates: ssl.SSLContext) -> None:
    link = Link(Channel.over(pipe, OUTBOUND_LIMIT))
    async with trio.open_nursery() as nursery:
        nursery.start_soon(link.listen)
        nursery.start_soon(link.beat)
        match job:
            case WorktreeJob():
                await take_orders(job, link, certificates)
            case ListModelsJob():
                await link.tell(await probes.survey(job, certificates))
            case TrialJob():
                await link.tell(await probes.trial(job, certificates))
