"""A scripted model server. With the clock, it is the only thing that the tests make up."""

import contextlib
import dataclasses
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from supervisor.agent.model import prompts

USAGE = {"prompt_tokens": 70, "completion_tokens": 7}
COMMIT_SUBJECT = "Do what the script says"


@dataclasses.dataclass
class Answer:
    """Events to stream. A `threading.Event` among them pauses the stream until it is set."""

    events: list = dataclasses.field(default_factory=list)
    status: int = 200
    headers: dict = dataclasses.field(default_factory=dict)


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


def ending(finish="stop"):
    return [delta(finish), {"choices": [], "usage": USAGE}, b"data: [DONE]\n\n"]


def says(*parts):
    events = [delta(content=part) if isinstance(part, str) else part for part in parts]
    return Answer([*events, *ending()])


def call(name, index=0, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return delta(tool_calls=[{"index": index, "id": f"call-{index}", "function": function}])


def uses(name, **arguments):
    return says(call(name, **arguments))


def runs(command, **options):
    return uses("shell", command=command, **options)


def writes(path, content="text\n"):
    return uses("file_write", path=path, content=content)


def edits(path, old, new):
    return uses("file_edit", path=path, edits=[{"old_text": old, "new_text": new}])


def hangs(text="Thinking about"):
    return says(text, threading.Event())


def fails(status, message, **headers):
    return Answer([json.dumps({"error": {"message": message}}).encode()], status, headers)


def assert_well_formed(request):
    """What strict providers demand: no empty reply, and each call answered once, at once."""
    owed = []
    for message in request["messages"]:
        if message["role"] == "tool":
            assert owed
            assert message["tool_call_id"] == owed.pop(0)
        else:
            assert not owed
            assert message["content"] or message.get("tool_calls")
            owed = [tool_call["id"] for tool_call in message.get("tool_calls", [])]
    assert not owed


class Model:
    """Like a real model at temperature 0, it gives the same answer when it is sent the same history."""

    def __init__(self, tls=None):
        self.script = []
        self.choose = None
        """If set, it is given each request for a step, in place of the script."""
        self.interruptions = []
        self.commit_message = says(COMMIT_SUBJECT)
        self.summary = says("They tended the orchard.")
        self.drift = says("ON TRACK")
        self.trial = uses("file_read", path="notes.txt")
        """The answer to set-up's trial."""
        self.routes = {}
        """The JSON for a path that is no request for a reply. A function is given the body."""
        self.queries = []
        """The answers to the next requests that have no tools, other than the three above."""
        self.listing = [{"id": "scripted"}, {"id": "understudy"}]
        self.posts = []
        """The path and headers of each."""
        self.requests = []
        self.side_requests = []
        self.keys = []
        self.wanted_key = None
        self._arrived = threading.Condition()
        self._closed = False
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def plays(self, *answers):
        """One answer for each step of a turn."""
        self.script = list(answers)

    def first(self, *answers):
        """These go to the next requests, ahead of the script."""
        self.interruptions += answers

    def await_requests(self, count):
        with self._arrived:
            assert self._arrived.wait_for(lambda: len(self.requests) >= count, 60)

    def results(self):
        """The tool results in the latest request, as the model reads them."""
        return [m["content"] for m in self.requests[-1]["messages"] if m["role"] == "tool"]

    def latest(self):
        """The messages of the latest request, as one text."""
        return "\n".join(str(message["content"]) for message in self.requests[-1]["messages"])

    def heard(self):
        return json.dumps(self.requests + self.side_requests, ensure_ascii=False)

    def close(self):
        self._closed = True
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, request):
        with self._arrived:
            self._arrived.notify_all()
            if prompts.TRIAL in json.dumps(request) and self.trial:
                self.side_requests.append(request)
                return self.trial
            if "tools" not in request:
                self.side_requests.append(request)
                system = str(request["messages"][0]["content"]) if "messages" in request else ""
                usual = {prompts.SUMMARY: self.summary, prompts.DRIFT: self.drift}
                is_query = self.queries and system not in (*usual, prompts.COMMIT_MESSAGE)
                return self.queries.pop(0) if is_query else usual.get(system, self.commit_message)
            self.requests.append(request)
            if self.interruptions:
                return self.interruptions.pop(0)
        if self.choose:
            return self.choose(request)
        roles = [message["role"] for message in reversed(request.get("messages", [{"role": "user"}]))]
        step = roles[: roles.index("user")].count("assistant")
        return self.script[step] if step < len(self.script) else says("Done.")


def _handler(model):
    class Handler(BaseHTTPRequestHandler):
        disable_nagle_algorithm = True

        def log_message(self, *_):
            pass

        def do_GET(self):
            if self.path in model.routes:
                self.describe(None)
            elif self.path.partition("?")[0].endswith("/models") and "/api/" not in self.path:
                self.play(lambda: Answer([json.dumps({"data": model.listing}).encode()]))
            else:
                self.send_error(404)

        def do_POST(self):
            length = int(self.headers["Content-Length"])
            if len(body := self.rfile.read(length)) != length:
                return
            if self.path in model.routes:
                self.describe(body)
            else:
                model.posts.append((self.path, self.headers))
                self.play(lambda: model._answer(json.loads(body)))

        def describe(self, body):
            found = model.routes[self.path]
            self.play(lambda: Answer([json.dumps(found(body) if callable(found) else found).encode()]))

        def play(self, choose):
            model.keys.append(self.headers.get("Authorization", "").removeprefix("Bearer "))
            refused = model.wanted_key not in (None, model.keys[-1])
            answer = fails(401, f"Incorrect API key: {model.keys[-1]}") if refused else choose()
            self.send_response(answer.status)
            for name, value in answer.headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            for event in answer.events:
                if isinstance(event, threading.Event):
                    while not (event.wait(0.2) or model._closed):
                        self.wfile.write(b": keep-alive\n\n")
                else:
                    self.wfile.write(
                        event if isinstance(event, bytes) else f"data: {json.dumps(event)}\n\n".encode()
                    )

        def handle(self):
            with contextlib.suppress(ConnectionError):
                super().handle()

    return Handler
