"""Runs commands in one sandbox, and ends them all when its pipe to the supervisor closes.

It is two processes. The inner one is confined and starts the commands. The outer one, the keeper,
watches the pipe in case a command has stopped the inner one.
"""

import contextlib
import fcntl
import os
import resource
import select
import signal
import socket
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Iterable
from pathlib import Path

import psutil

from protocol.frames import BlockingChannel
from protocol.sandbox import (
    Finished,
    MakeLoopback,
    MakeSockets,
    Order,
    Pause,
    Policy,
    Progress,
    Ready,
    Resume,
    Run,
    Serve,
    Signalled,
    Terminate,
    Unavailable,
)
from worker import forkserver
from worker.sandbox import confine, descendants, keeper, linux, loopback, unix_sockets
from worker.sandbox.output import Output

PROCESS_LIMIT = 4096
PROGRESS_SECONDS = 0.1
PIPE_BYTES = 1024 * 1024


def live(channel: BlockingChannel) -> None:
    policy: Policy | MakeLoopback | MakeSockets = channel.receive(Policy | MakeLoopback | MakeSockets)
    if not isinstance(policy, Policy):
        return loopback.answer(policy)
    try:
        _lower_priority()
        descendants.adopt_orphans()
        has_two_networks = policy.network and policy.loopback
        proc = os.open("/proc", os.O_PATH) if has_two_networks else None
        sockets = unix_sockets.to_cover(policy) if policy.level == "full" else set()
        confine.prepare_for_commands(policy)
        to_inner, to_keeper = socket.socketpair()
        if inner := os.fork():
            to_keeper.close()
            _close(policy.passed_descriptors)
            return keeper.keep(channel.socket, to_inner, inner, policy, proc)
        to_inner.close()
        _close({*policy.descriptors, proc}.difference(policy.passed_descriptors))
        confine.confine_commands(policy, sockets)
        is_swapped = has_two_networks and confine.report_sockets_to(to_keeper, policy)
        _shield_from_commands(policy)
    except OSError as error:
        return channel.send(Unavailable(str(error)))
    listens_on_the_host = not is_swapped and (policy.level != "full" or policy.network)
    return Runner(channel, policy).serve(Ready(listens_on_the_host))


def _close(descriptors: Iterable[int | None]) -> None:
    for descriptor in filter(None, descriptors):
        os.close(descriptor)


def _lower_priority() -> None:
    """A runaway command is the first to wait for a core, and the first that the kernel kills for memory."""
    os.nice(5)
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("800")


def _shield_from_commands(policy: Policy) -> None:
    descendants.adopt_orphans()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    limit = PROCESS_LIMIT
    if sys.platform == "linux":
        linux.prctl(linux.PR_SET_DUMPABLE, 0)
        if policy.level != "full":
            # Without a user namespace the limit counts all of the user's threads.
            limit += int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
    allowed = resource.getrlimit(resource.RLIMIT_NPROC)[0]
    if allowed == resource.RLIM_INFINITY or limit < allowed:
        resource.setrlimit(resource.RLIMIT_NPROC, (limit, limit))


class Runner:
    def __init__(self, channel: BlockingChannel, policy: Policy) -> None:
        self._channel = channel
        self._temporary = policy.temporary
        # Pipes of commands that have returned. Reading them keeps a server that logs from blocking.
        self._leftover: set[int] = set()
        self._program = 0
        self._exit_code: int | None = None
        self._exit_pipe: int | None = None
        self._waits_for_all = True
        self._child_ended, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)

    def serve(self, ready: Ready) -> None:
        self._channel.send(ready)
        while True:
            while self._channel.socket.fileno() not in self._wait([self._channel.socket.fileno()], None):
                self._reap()
            match order := self._channel.receive(Order):
                case Run():
                    self._channel.send(self._run(order))
                case Serve():
                    self._channel.send(self._serve(order) or ready)
                case Pause():
                    self._channel.send(self._signal(signal.SIGSTOP))
                case Resume():
                    self._channel.send(self._signal(signal.SIGCONT))
                case Terminate():
                    self._signal(signal.SIGTERM)
                    self._channel.send(self._signal(signal.SIGCONT))

    def _reap(self) -> bool:
        """Notes the latest program's exit code, and returns whether any process is left."""
        ended, any_is_left = descendants.reap()
        if self._exit_code is None:
            self._exit_code = ended.get(self._program)
        has_ended = not any_is_left if self._waits_for_all else self._exit_code is not None
        if self._exit_pipe and has_ended:
            os.write(self._exit_pipe, str(self._exit_code).encode())
            os.close(self._exit_pipe)
            self._exit_pipe = None
        return any_is_left

    def _running(self) -> set[psutil.Process]:
        """Listing processes is slow, and most commands leave none."""
        return descendants.descendants() if self._reap() else set()

    def _signal(self, number: signal.Signals) -> Signalled:
        return Signalled(descendants.signal_all(number) if self._reap() else 0)

    def _serve(self, order: Serve) -> Finished | None:
        started = _start(order, *order.streams)
        _close(set(order.streams))
        if isinstance(started, Finished):
            return started
        self._program = started
        self._exit_pipe = order.exit_pipe
        self._waits_for_all = not order.is_a_terminal
        return None

    def _wait(self, wanted: list[int], seconds: float | None) -> list[int]:
        ready = select.select([*wanted, self._child_ended, *self._leftover], [], [], seconds)[0]
        for pipe in set(ready).difference(wanted):
            if not os.read(pipe, PIPE_BYTES):
                self._leftover.remove(pipe)
                os.close(pipe)
        return ready

    def _run(self, order: Run) -> Finished:
        earlier = self._running()
        pipes = [os.pipe() for _ in range(1 + order.separate)]
        self._leftover.update(read_end for read_end, _ in pipes)
        try:
            with contextlib.ExitStack() as files:
                stdin = files.enter_context(tempfile.TemporaryFile(dir=self._temporary))
                stdin.write(order.stdin)
                stdin.seek(0)
                stdout = pipes[0][1]
                if order.output_file:
                    stdout = files.enter_context(open(order.output_file, "wb")).fileno()
                command = _start(order, stdin.fileno(), stdout, pipes[-1][1])
        except OSError as error:
            command = Finished(f"Cannot start {order.argv[0]}: {error}", 127)
        for _, write_end in pipes:
            os.close(write_end)
        if isinstance(command, Finished):
            return command
        outputs = {pipe: Output(self._temporary, is_for_a_program=order.separate) for pipe, _ in pipes}
        output, *errors = outputs.values()
        self._program = command
        self._exit_code = None
        code = self._collect(outputs, time.monotonic() + order.timeout)
        if code is None:
            descendants.signal_all(signal.SIGKILL, but=earlier)
        for stream in outputs.values():
            stream.close()
        stderr = "".join(stream.text() for stream in errors)
        exit_code = -1 if code is None else code
        left = self._running()
        left_its_own = code is not None and bool(left - earlier)
        return Finished(
            output.text(), exit_code, code is None, output.truncated, stderr, bool(left), left_its_own
        )

    def _collect(self, outputs: dict[int, Output], deadline: float) -> int | None:
        """The exit code, as soon as the command itself exits, whoever still holds its pipe."""
        wanted = list(outputs)
        output = next(iter(outputs.values()))
        shown = 0
        show_at = time.monotonic() + PROGRESS_SECONDS
        while time.monotonic() < deadline:
            self._reap()
            code = self._exit_code
            for pipe in set(self._wait(wanted, PROGRESS_SECONDS if code is None else 0)).intersection(wanted):
                if data := os.read(pipe, PIPE_BYTES):
                    outputs[pipe].add(data)
                else:
                    wanted.remove(pipe)
            if code is not None:
                return code
            if output.received > shown and time.monotonic() > show_at:
                self._channel.send(Progress(output.text()))
                shown = output.received
                show_at = time.monotonic() + PROGRESS_SECONDS
        return None


def _take_the_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def _start(order: Run | Serve, stdin: int, stdout: int, stderr: int) -> int | Finished:
    with contextlib.suppress(OSError):  # An earlier command may have moved the session's subfolder.
        os.makedirs(order.cwd, exist_ok=True)
    try:
        # A session of its own: no terminal to prompt on, and `kill 0` stops at the command.
        command = subprocess.Popen(
            order.argv,
            cwd=order.cwd,
            env=order.environment,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
            preexec_fn=_take_the_terminal if isinstance(order, Serve) and order.is_a_terminal else None,
        )
    except OSError as error:
        return Finished(f"Cannot start {order.argv[0]}: {error}", 127)
    command.returncode = 0  # We reap it ourselves, along with the orphans.
    return command.pid


if __name__ == "__main__":
    forkserver.serve(live)
