"""The Telegram client's own crash points: around each request, each entry in the ledger and each message."""

import json
import os
import socket

_READING = ("Follow", "Show", "GetSettings", "GetPreparation", "ListSessions")


def install(_role, address):
    from ui.link import Supervisor
    from ui.telegram.api import Api
    from ui.telegram.pipe import Pipe

    director = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    director.connect(address)

    def report(label, side):
        if label.split()[-1] not in _READING:
            director.send(json.dumps(["telegram", os.getpid(), label, side, []]).encode())
            director.recv(1)

    def wrap(owner, name, label):
        step = getattr(owner, name)

        async def reporting(*arguments):
            report(named := label(*arguments), "before")
            result = await step(*arguments)
            report(named, "after")
            return result

        setattr(owner, name, reporting)

    wrap(Supervisor, "ask", lambda _, request: f"request {type(request).__name__}")
    wrap(Pipe, "keep", lambda *_: "ledger")
    wrap(Api, "send", lambda *_: "message")


def make_a_key_for_each_try(_role):
    import uuid

    from msgspec.structs import replace

    from protocol.requests import Send
    from ui.link import Supervisor

    ask = Supervisor.ask
    Supervisor.ask = lambda link, request: ask(
        link, replace(request, key=uuid.uuid4().hex) if isinstance(request, Send) else request
    )
