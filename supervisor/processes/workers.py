"""Workers: one spare is started ahead, because importing the provider's SDK takes a second."""

import contextlib
from collections.abc import AsyncIterator
from typing import NoReturn, TypeVar

import msgspec
import trio

from protocol.channel import Channel
from protocol.errors import Code, Refusal
from protocol.jobs import FromWorker, Heartbeat, Job, Order, Refuse
from supervisor.concurrency import first_of
from supervisor.processes.children import Child, Children, inherit, python_module

START_SECONDS = 60
_NETWORK_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
NETWORK_VARIABLES = (
    *_NETWORK_VARIABLES,
    *map(str.lower, _NETWORK_VARIABLES),
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
)


Answer = TypeVar("Answer")


class WorkerLost(Exception):
    """It died, hung, or broke the protocol. The argument is a sentence for the user."""


def out_of_order(message: object) -> NoReturn:
    raise WorkerLost(f"The worker sent {type(message).__name__} out of order and was ended.")


class Worker:
    def __init__(self, child: Child, channel: Channel) -> None:
        self.child = child
        self._channel = channel
        self._deliver, self._inbox = trio.open_memory_channel[FromWorker](0)

    async def send(self, message: object) -> None:
        with contextlib.suppress(EOFError):  # `listen` reports it.
            await self._channel.send(message)

    async def receive(self) -> FromWorker:
        return await self._inbox.receive()

    async def ask(self, order: Order, kind: type[Answer]) -> Answer:
        await self.send(order)
        return answer if isinstance(answer := await self.receive(), kind) else out_of_order(answer)

    async def listen(self, silence_seconds: float) -> NoReturn:
        """Run beside whatever uses the worker, so that its loss is noticed even during a long command."""
        patience: float = START_SECONDS
        while True:
            try:
                with trio.fail_after(patience):
                    message = await self._channel.receive(FromWorker)
            except EOFError:
                raise WorkerLost("The worker ended unexpectedly.") from None
            except trio.TooSlowError:
                raise WorkerLost(f"The worker was silent for {patience:g} seconds and was ended.") from None
            except (Refusal, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise WorkerLost(f"The worker sent a bad message and was ended ({error}).") from None
            patience = silence_seconds
            if isinstance(message, Refuse):
                raise WorkerLost(f"The worker could not confine itself ({message.reason}).")
            if not isinstance(message, Heartbeat):
                await self._deliver.send(message)

    async def end(self) -> None:
        self._channel.close()
        await self.child.end()


class Workers:
    def __init__(self, children: Children) -> None:
        self._children = children
        self._spare: Worker | None = None
        self._taken = trio.Event()

    async def keep_a_spare(self) -> NoReturn:
        try:
            while True:
                with contextlib.suppress(OSError, Refusal):  # Whoever needs one next will hear why.
                    self._spare = await self._start()
                self._taken = trio.Event()
                await self._taken.wait()
        finally:
            if self._spare:
                await self._spare.end()

    @contextlib.asynccontextmanager
    async def take(self) -> AsyncIterator[Worker]:
        worker, self._spare = self._spare, None
        if worker and worker.child.process.poll() is not None:
            await worker.end()
            worker = None
        self._taken.set()
        worker = worker or await self._start()
        try:
            yield worker
        finally:
            await worker.end()

    async def errand(self, job: Job, *order: Order) -> FromWorker:
        """A job with a single answer."""

        async def ask() -> FromWorker:
            for message in (job, *order):
                await worker.send(message)
            return await worker.receive()

        async with self.take() as worker:
            try:
                return await first_of(ask, lambda: worker.listen(START_SECONDS))
            except WorkerLost as lost:
                raise Refusal(Code.PROVIDER_FAILED, f"{lost} Try again.") from None

    async def _start(self) -> Worker:
        return Worker(
            *await self._children.spawn_linked(python_module("worker"), inherit(*NETWORK_VARIABLES))
        )
