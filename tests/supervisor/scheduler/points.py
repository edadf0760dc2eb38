"""Crash points. Inside the process under test, each step reports to the test and waits for its answer.

Nothing here names a particular step: whatever goes through these functions becomes a crash point.
"""

import functools
import inspect
import json
import os
import socket
import threading


def _types(entries):
    return "+".join(entry.record.__struct_config__.tag for entry in entries)


def _program(command):
    words = [word for word in command[1:] if not word.startswith(("-", "/")) and "=" not in word]
    return " ".join([os.path.basename(command[0]).rstrip("0123456789."), *words[:1]])


def _effect(order):
    return _program(order.argv) if order.argv[0].endswith("git") else "shell"


def install(role, address):
    director = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    try:
        director.connect(address)
    except (FileNotFoundError, ConnectionRefusedError):  # A spare worker can start as the test ends.
        director.close()
        return
    lock = threading.Lock()

    def report(label, side, numbers=()):
        with lock:
            director.send(json.dumps([role, os.getpid(), label, side, numbers]).encode())
            director.recv(1)

    def wrap(owner, name, label, numbers=lambda *_: (), sides=("before", "after")):
        step = getattr(owner, name)

        def blocking(*arguments, **options):
            if "before" in sides:
                report(label(*arguments), "before")
            result = step(*arguments, **options)
            report(label(*arguments), "after", numbers(*arguments))
            return result

        async def asynchronous(*arguments, **options):
            report(label(*arguments), "before")
            result = await step(*arguments, **options)
            report(label(*arguments), "after")
            return result

        setattr(
            owner,
            name,
            functools.wraps(step)(asynchronous if inspect.iscoroutinefunction(step) else blocking),
        )

    # Each process imports only its own part, as it does for a user.
    if role == "supervisor":
        from supervisor.checkpoints.capture import Capture
        from supervisor.checkpoints.restore import Restore
        from supervisor.journal.projections import Projections
        from supervisor.journal.store import Journal
        from supervisor.mcp.server import Server
        from supervisor.processes.children import Children
        from supervisor.processes.runner import Runner
        from supervisor.sessions import live
        from supervisor.worktrees import recreate, removal, retention

        wrap(
            Journal, "append", lambda _, new: f"journal {_types(new)}", lambda _, new: [e.number for e in new]
        )
        # No code runs between a commit and its projection, so "after" the one is "before" the other.
        wrap(Projections, "append", lambda _, new, __: f"projection {_types(new)}", sides=["after"])
        wrap(Projections, "rebuild", lambda *_: "projection rebuild")
        wrap(live, "mark_open", lambda _: "mark open")
        wrap(Children, "spawn", lambda _, command, *__: f"spawn {_program(command)}")
        # The loopback is made once after each start, so it must not shift the count of runners.
        wrap(
            Children,
            "fork",
            lambda _, module, __, passed=(): f"spawn python {module}{' loopback' * (len(passed) == 1)}",
        )
        wrap(Runner, "run", lambda _, order, *__: f"effect {_effect(order)}")
        wrap(Server, "call", lambda *_: "effect mcp")
        wrap(Capture, "take", lambda *_: "effect checkpoint")
        wrap(Restore, "_write", lambda *_: "effect restore")
        wrap(Restore, "_remove", lambda *_: "effect remove")
        wrap(retention, "sweep", lambda *_: "effect sweep")
        for module in (recreate, removal):
            wrap(module, "sync_folder", lambda _: "effect move")
            wrap(module, "remove_tree", lambda _: "effect delete")
    elif role == "worker":
        from worker import main as worker
        from worker.tools import writing

        wrap(worker, "confine_worker", lambda _: "effect confine")
        wrap(writing, "carry_out", lambda *_: "effect write")
        wrap(os, "replace", lambda *_: "effect rename")
    else:
        director.close()
