"""Runs commands in one sandbox, and ends them all when its pipe to the supervisor closes.

It is two processes. The inner one is confined and starts the commands. The outer one, the keeper,
is out of their reach, and watches the pipe in case a command has stopped the inner one.
"""

import contextlib
import os
import resource
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from protocol.frames import BlockingChannel
from protocol.sandbox import (
    Finished,
    Order,
    Pause,
    Policy,
    Progress,
    Ready,
    Resume,
    Run,
    Serve,
    Signalled,
    Unavailable,
)
from worker import forkserver
from worker.sandbox import confine, descendants, linux
from worker.sandbox.output import END_BYTES, LARGE_END_BYTES, Output

PROCESS_LIMIT = 4096
PROGRESS_SECONDS = 0.1
PIPE_BYTES = 1024 * 1024


def live(channel: BlockingChannel) -> None:
    policy: Policy = channel.receive(Policy)
    try:
        _lower_priority()
        descendants.adopt_orphans()
        confine.prepare_for_commands(policy)
        alive, held_by_inner = os.pipe()
        if inner := os.fork():
            for descriptor in (held_by_inner, *policy.passed_descriptors):
                os.close(descriptor)
            return _keep(channel.socket, alive, inner)
        confine.confine_commands(policy)
        _shield_from_commands(policy)
    except OSError as error:
        return channel.send(Unavailable(str(error)))
    return Runner(channel, policy).serve()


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


def _keep(pipe: socket.socket, alive: int, inner: int) -> None:
    watch = select.poll()
    watch.register(pipe, select.POLLHUP)
    watch.register(alive, select.POLLHUP)
    watch.poll()
    if sys.platform == "linux":
        # It is our child and not yet waited for, so the id is still its own.
        os.kill(inner, signal.SIGKILL)
        os.waitpid(inner, 0)
    descendants.end_all()


class Runner:
    def __init__(self, channel: BlockingChannel, policy: Policy) -> None:
        self._channel = channel
        self._temporary = policy.temporary
        # Pipes of commands that have returned. Reading them keeps a server that logs from blocking.
        self._leftover: set[int] = set()
        self._child_ended, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)

    def serve(self) -> None:
        self._channel.send(Ready())
        while True:
            while self._channel.socket.fileno() not in self._wait([self._channel.socket.fileno()], None):
                descendants.reap()
            match order := self._channel.receive(Order):
                case Run():
                    self._channel.send(self._run(order))
                case Serve():
                    started = _start(order, *order.streams)
                    self._channel.send(started if isinstance(started, Finished) else Ready())
                    for descriptor in order.streams:
                        os.close(descriptor)
                case Pause():
                    self._channel.send(Signalled(descendants.signal_all(signal.SIGSTOP)))
                case Resume():
                    self._channel.send(Signalled(descendants.signal_all(signal.SIGCONT)))

    def _wait(self, wanted: list[int], seconds: float | None) -> list[int]:
        ready = select.select([*wanted, self._child_ended, *self._leftover], [], [], seconds)[0]
        for pipe in set(ready).difference(wanted):
            if not os.read(pipe, PIPE_BYTES):
                self._leftover.remove(pipe)
                os.close(pipe)
        return ready

    def _run(self, order: Run) -> Finished:
        earlier = descendants.descendants()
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
        size = LARGE_END_BYTES if order.separate else END_BYTES
        outputs = {read_end: Output(self._temporary, size) for read_end, _ in pipes}
        output, *errors = outputs.values()
        code = self._collect(command, outputs, time.monotonic() + order.timeout)
        if code is None:
            descendants.signal_all(signal.SIGKILL, but=earlier)
        for stream in outputs.values():
            stream.close()
        stderr = "".join(stream.text() for stream in errors)
        exit_code = -1 if code is None else code
        return Finished(
            output.text(), exit_code, code is None, output.truncated, stderr, descendants.reap()[1]
        )

    def _collect(self, command: int, outputs: dict[int, Output], deadline: float) -> int | None:
        """The exit code, as soon as the command itself exits, whoever still holds its pipe."""
        wanted = list(outputs)
        output = next(iter(outputs.values()))
        shown = 0
        show_at = time.monotonic() + PROGRESS_SECONDS
        while time.monotonic() < deadline:
            code = descendants.reap()[0].get(command)
            for pipe in set(self._wait(wanted, PROGRESS_SECONDS if code is None else 0)).intersection(wanted):
                if data := os.read(pipe, PIPE_BYTES):
                    outputs[pipe].add(data)
                else:
                    wanted.remove(pipe)
            if code is not None:
                return code
            if output.size > shown and time.monotonic() > show_at:
                self._channel.send(Progress(output.text()))
                shown = output.size
                show_at = time.monotonic() + PROGRESS_SECONDS
        return None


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
        )
    except OSError as error:
        return Finished(f"Cannot start {order.argv[0]}: {error}", 127)
    command.returncode = 0  # We reap it ourselves, along with the orphans.
    return command.pid


if __name__ == "__main__":
    forkserver.serve(live)
