"""Workers: each has one job. While the service is in use, one spare is kept ready for the next."""

import contextlib
import math
import urllib.request
from collections.abc import AsyncIterator, Iterator
from typing import NoReturn, TypeVar

import msgspec
import trio

from protocol.channel import Channel
from protocol.errors import Code, Failure, Refusal
from protocol.jobs import FromWorker, Heartbeat, Job, Order, Refuse
from supervisor.base.concurrency import Signal, first_of
from supervisor.processes.children import START_SECONDS, Child, Children, inherit

_NETWORK_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
NETWORK_VARIABLES = (
    *_NETWORK_VARIABLES,
    *map(str.lower, _NETWORK_VARIABLES),
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
)
KEPT_READY_SECONDS = 600

Answer = TypeVar("Answer")


class WorkerLost(Exception):
    """The worker died, hung, or broke the protocol. The argument is a sentence for the user."""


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
        answer = await self.receive()
        if not isinstance(answer, kind):
            out_of_order(answer)
        return answer

    async def listen(self, silence_seconds: float) -> NoReturn:
        """Reads the worker's messages. Run it as a task, so a loss is noticed even in a long command."""
        timeout: float = START_SECONDS
        while True:
            try:
                with trio.fail_after(timeout):
                    message = await self._channel.receive(FromWorker)
            except EOFError:
                raise WorkerLost("The worker ended unexpectedly.") from None
            except trio.TooSlowError:
                raise WorkerLost(f"The worker was silent for {timeout:g} seconds and was ended.") from None
            except (Failure, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise WorkerLost(f"The worker sent a bad message and was ended ({error}).") from None
            timeout = silence_seconds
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
        self._users = 0
        """How many requests and jobs are open."""
        self._is_taken = False
        """Whether a job has begun since any job last ended."""
        self._changed = Signal()

    @contextlib.contextmanager
    def kept_ready(self) -> Iterator[None]:
        """A job may follow at any moment during the block, or soon after it."""
        self._users += 1
        self._changed.fire()
        try:
            yield
        finally:
            self._users -= 1
            self._changed.fire()

    async def keep_a_spare(self) -> NoReturn:
        """A service that nobody uses ends its spare and its forkservers, which are most of its memory."""
        try:
            while True:
                with trio.move_on_after(math.inf if self._users else KEPT_READY_SECONDS) as unused:
                    await self._changed.next.wait()
                if unused.cancelled_caught:
                    await self._end_the_spare()
                    await self._children.end_forkservers()
                    if not self._users:
                        continue
                # Not during a job, so that the next one's start does not slow this one's work.
                if not (self._spare or self._is_taken):
                    with contextlib.suppress(OSError, Failure, WorkerLost):  # Whoever needs one hears why.
                        self._spare = await self._start()
        finally:
            await self._end_the_spare()

    async def _end_the_spare(self) -> None:
        spare = self._spare
        self._spare = None
        if spare:
            await spare.end()

    @contextlib.asynccontextmanager
    async def take(self) -> AsyncIterator[Worker]:
        if self._spare and self._spare.child.process.returncode is not None:
            await self._end_the_spare()
        worker = self._spare
        self._spare = None
        with self.kept_ready():
            self._is_taken = True
            try:
                worker = worker or await self._start()
                yield worker
            finally:
                if worker:
                    await worker.end()
                self._is_taken = False

    async def run_job(self, job: Job, *order: Order) -> FromWorker:
        """Runs a job that has a single answer, and returns that answer."""

        async def ask() -> FromWorker:
            for message in (job, *order):
                await worker.send(message)
            return await worker.receive()

        try:
            async with self.take() as worker:
                return await first_of(ask, lambda: worker.listen(START_SECONDS))
        except WorkerLost as lost:
            raise Refusal(Code.PROVIDER_FAILED, f"{lost} Try again.") from None

    async def _start(self) -> Worker:
        try:
            return Worker(*await self._children.fork("worker", _environment()))
        except EOFError:
            raise WorkerLost("The worker could not start. `tinyharness logs` may say why.") from None


async def start_the_forkserver(children: Children) -> None:
    await children.start_forkserver("worker", _environment())


def _environment() -> dict[str, str]:
    """On macOS a proxy may be set only in the system's settings, which a worker cannot ask for."""
    system = {} if urllib.request.getproxies_environment() else urllib.request.getproxies()
    return inherit(*NETWORK_VARIABLES) | {f"{scheme}_proxy": url for scheme, url in system.items()}
