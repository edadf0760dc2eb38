"""The running supervisor. Every start recovers as if from a crash, so a stop saves nothing."""

import contextlib
import logging
import os
import resource
import shutil
import signal
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import trio

from protocol.errors import Failure
from protocol.home import Home
from supervisor import server
from supervisor.base.layout import SessionFiles, open_session_ids
from supervisor.base.logs import rotate_periodically
from supervisor.base.storage import StorageFailed, check_file_system, writing_to
from supervisor.config.resolve import user_limits
from supervisor.processes.children import Children
from supervisor.scheduler.driver import FAULT_PAUSE_SECONDS, Driver
from supervisor.service import Service
from supervisor.sessions.live import LiveSession
from supervisor.worktrees.retention import collect_daily

_THREADS = 400
_DESCRIPTORS = 8192
log = logging.getLogger(__name__)


async def supervise(home: Home, generation: int, children: Children, on_ready: Callable[[], None]) -> None:
    driven: set[str] = set()

    def drive(session: LiveSession) -> None:
        name = session.files.id
        if name not in driven and name not in service.creating and not service.stopping.is_set():
            driven.add(name)
            nursery.start_soon(Driver(service, session).run, lambda: driven.discard(name))

    # Threads mostly wait for a disk or a lock, and one session's must not use up another's.
    trio.to_thread.current_default_thread_limiter().total_tokens = _THREADS
    check_file_system(home.run)
    service = Service(home, generation, children, drive)
    _prepare(service.scratch)
    listener = server.listen(home)

    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        async with trio.open_nursery() as nursery:
            service.nursery = nursery
            nursery.start_soon(_stop_on_signal, service.stopping, signals)
            nursery.start_soon(service.workers.keep_a_spare)
            nursery.start_soon(service.gateway.serve)
            nursery.start_soon(_probe_sandbox, service)
            nursery.start_soon(rotate_periodically, home.log_file)
            nursery.start_soon(children.watchdog.run, lambda: user_limits(home))
            nursery.start_soon(collect_daily, service)
            for name in open_session_ids(home):
                await nursery.start(_reopen, service, SessionFiles(home, name))
            service.sessions.are_known.set()
            nursery.start_soon(server.serve, service, listener)
            nursery.start_soon(service.telegram.serve)
            log.info("Generation %d started, process %d.", generation, os.getpid())
            on_ready()
            await service.stopping.wait()
            nursery.cancel_scope.cancel()
    await children.end_forkservers()
    service.close()
    log.info("Generation %d stopped.", generation)


def _prepare(scratch: Path) -> None:
    with writing_to(scratch):
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(exist_ok=True)
    # Each running turn holds some twenty descriptors, and the usual limit is 256 or 1024.
    usual, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(usual, min(_DESCRIPTORS, most)), most))
    # A core dump would hold the keys.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))


async def _probe_sandbox(service: Service) -> None:
    with contextlib.suppress(OSError, Failure):  # The next use tries again, and reports it.
        log.info("%s", (await service.sandbox()).summary)


async def _stop_on_signal(stopping: trio.Event, signals: AsyncIterator[int]) -> None:
    await anext(signals)
    stopping.set()


async def _reopen(service: Service, files: SessionFiles, task_status: trio.TaskStatus[None]) -> None:
    """Opens a session, retrying while storage fails. That starts its driver, which resumes open work."""
    while files.folder.exists():
        with contextlib.suppress(StorageFailed):
            async with service.sessions.use(files.id):
                return task_status.started()
        task_status.started()
        task_status = trio.TASK_STATUS_IGNORED
        await trio.sleep(FAULT_PAUSE_SECONDS)
    files.open_marker.unlink(missing_ok=True)
    task_status.started()
