"""Forks supervisors, workers and gateways from processes that have already imported them.

They are the real code in real processes; this only saves the second that each spends on imports,
and so stands in for each supervisor's own forkservers. It is also the only way in for the tests'
own instruments, so a released build has no switch for any.
"""

import contextlib
import ctypes
import functools
import gc
import importlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

from protocol.text import decode
from tests.support import measuring
from worker import forkserver

MAINS = {
    "supervisor": "supervisor.running",
    "worker": "worker.main",
    "worker.sandbox.runner": "worker.sandbox.runner",
    "ui.web": "ui.web.main",
}
PR_SET_PTRACER = 0x59616D61
SYS_PIDFD_OPEN = 434  # Some builds of Python, conda's among them, lack `os.pidfd_open`.


class ForkServer:
    """One process for each role, since a fork costs in proportion to what has been imported."""

    def __init__(self, like=None, *modules):
        """With `like`, only the supervisor is its own, and has imported these modules too."""
        self._folder = tempfile.TemporaryDirectory()
        self.address = self._folder.name
        own = ["supervisor"] if like else list(MAINS)
        for role in MAINS.keys() - own:
            os.symlink(f"{like.address}/{role}", f"{self.address}/{role}")
        self._processes = [self._start(role, modules) for role in own]

    def _start(self, role, modules):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(f"{self.address}/{role}")
            listener.listen(64)
            return subprocess.Popen(
                [sys.executable, "-m", "tests.support.forkserver", str(listener.fileno()), *modules],
                cwd=Path(__file__).parents[2],
                env={"PATH": os.environ["PATH"], "LANG": "C.UTF-8", **measuring.VARIABLES},
                stdin=subprocess.PIPE,
                pass_fds=[listener.fileno()],
            )

    def close(self):
        for process in self._processes:
            process.communicate()
        self._folder.cleanup()


class Forked:
    """As much of `trio.Process` as the supervisor uses."""

    def __init__(self, address, role, environment, descriptors, instruments):
        order = {"role": role, "env": dict(environment), "as": list(descriptors), "instruments": instruments}
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
            server.connect(f"{address}/{role}")
            socket.send_fds(server, [json.dumps(order).encode()], list(descriptors.values()))
            pid, (self._handle,), *_ = socket.recv_fds(server, 32, 1)
        self.pid = int(pid)

    def __del__(self):
        os.close(self._handle)

    def poll(self):
        return 0 if select.select([self._handle], [], [], 0)[0] else None

    returncode = property(poll)

    async def wait(self):
        import trio

        with open(os.dup(self._handle)) as own:
            await trio.lowlevel.wait_readable(own)


def _become(order, received, connection, address, live):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    libc = ctypes.CDLL(None)
    handle = libc.syscall(SYS_PIDFD_OPEN, os.getpid(), 0)
    socket.send_fds(connection, [b"%d" % os.getpid()], [handle])
    connection.detach()
    forkserver.keep_only(dict(zip(order["as"], received, strict=True)))
    os.environ.clear()
    os.environ.update(order["env"])
    libc.prctl(PR_SET_PTRACER, ctypes.c_long(-1), 0, 0, 0)

    def instrument():
        for name, *arguments in order["instruments"]:
            module, function = name.split(":")
            getattr(importlib.import_module(module), function)(order["role"], *arguments)

    if live:
        return forkserver.fork(order["as"][1:], lambda pipe: (instrument(), live(pipe)))
    os.setsid()
    instrument()
    if order["role"] != "supervisor":
        return sys.modules[MAINS[order["role"]]].main()
    _fork_our_children(address, order["instruments"])
    starter = socket.socket(fileno=3)
    starter.set_inheritable(False)
    return importlib.import_module("supervisor.main").run(starter)


def _fork_our_children(address, instruments):
    import trio

    from supervisor.processes.children import Children

    open_process = trio.lowlevel.open_process

    async def fork_or_open(command, **options):
        if command[-1] not in MAINS:
            return await open_process(command, **options)
        descriptors = {0: options["stdin"].fileno(), 2: 2} | {
            number: number for number in options["pass_fds"]
        }
        return Forked(address, command[-1], options["env"], descriptors, instruments)

    async def order(_, module, environment, descriptors):
        Forked(address, module, environment, {2: 2} | {number: number for number in descriptors}, instruments)

    trio.lowlevel.open_process, Children._request_fork = fork_or_open, order


def _probe_once():
    """The machine does not change between tests."""
    import trio

    from supervisor.processes import children
    from supervisor.sandbox import detection

    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            children.python_module("worker.sandbox.probe", "full", folder), capture_output=True
        )
    if done.returncode == 0:
        found = detection.describe("full", done.stdout)

        async def probe(*_):
            await trio.lowlevel.checkpoint()
            return found

        detection.probe = probe


def _do_what_is_done_once(role):
    """What a process caches on first use. Returns the life of a role that is forked."""
    import msgspec

    main = importlib.import_module(MAINS[role])
    if role == "worker.sandbox.runner":
        return main.live
    decode(b"Any text makes the encoding detector load its tables.")
    if role == "worker":
        return functools.partial(main.live, main.prepare())
    if role == "ui.web":
        from ui.web.rendering import _templates

        list(map(_templates.get_template, _templates.list_templates()))
        return None
    from protocol import jobs, requests, sandbox, schemas, settings, tools

    for kind in (jobs.FromWorker, requests.Envelope, sandbox.Notice, settings.Settings):
        msgspec.json.Decoder(kind)
    for name in tools.TOOLS:
        schemas.describe(name)
    return _probe_once()


def _serve(listener):
    address, role = os.path.split(listener.getsockname())
    live = _do_what_is_done_once(role)
    for module in ("tests.supervisor.scheduler.points", *sys.argv[2:]):
        importlib.import_module(module)
    measuring.save_the_imports()
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as connection:
            message, received, *_ = socket.recv_fds(connection, 1 << 16, 8)
            if message and os.fork() == 0:
                try:
                    listener.detach()
                    with contextlib.suppress(SystemExit, BrokenPipeError):
                        _become(json.loads(message), received, connection, address, live)
                except BaseException:
                    traceback.print_exc()
                os._exit(0)
            for descriptor in received:
                os.close(descriptor)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
