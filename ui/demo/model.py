"""The scripted model: a chat-completions server that gives the same replies, whatever it is asked."""

import contextlib
import json
import re
import time
from http.server import BaseHTTPRequestHandler
from typing import Any

from ui.demo.sample import BUGGY, FIXED

NAME = "scripted-demo"
PROMPT = "A test is failing. Find out why and fix it."
WORD_SECONDS = 0.025

Line = tuple[str, str | None, dict[str, Any]]
"""A reply's text, the tool that it calls, and the tool's arguments."""
_TEST = {"command": "python3 -m unittest"}
_EDIT = {"path": "tally.py", "edits": [{"old_text": BUGGY, "new_text": FIXED}]}
_FINALE = (
    "Both tests pass now. `split` rounded each share down, so **1000 cents among 3 people** came to 999. "
    "The cents that are left over now go to the first shares:\n\n"
    "```python\n>>> split(1000, 3)\n[334, 333, 333]\n```\n\n"
    "The commit below is on this session's own branch. The checkout itself was not touched."
)
_SCRIPT: list[Line] = [
    ("I am a scripted model, so I play the same part whatever you type. First, the tests.", "shell", _TEST),
    ("One fails: a cent goes missing. Let me read the code.", "file_read", {"path": "tally.py"}),
    ("Integer division drops the remainder. I will hand it out instead.", "file_edit", _EDIT),
    ("Now the tests again.", "shell", _TEST),
    (_FINALE, None, {}),
]
_OFF_SCRIPT = "That call did not go through, so my script stops here. Send another prompt to start it again."
_OVER = "That was my whole script. For a real model, end the demo and run `tinyharness`."
_COMMIT_MESSAGE = "Hand out the cents left over from a split"


def next_line(request: dict[str, Any]) -> Line:
    messages = request["messages"]
    if not request.get("tools"):
        return _COMMIT_MESSAGE, None, {}
    if any(message["content"] == _FINALE for message in messages):
        return _OVER, None, {}
    prompt = max(index for index, message in enumerate(messages) if message["role"] == "user")
    results = [message["content"] for message in messages[prompt:] if message["role"] == "tool"]
    failed = any(result.startswith("Error: ") for result in results)
    if failed or (len(results) == len(_SCRIPT) - 1 and "\nOK" not in results[-1]):
        return _OFF_SCRIPT, None, {}
    return _SCRIPT[len(results)]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass

    def do_GET(self) -> None:
        self._begin("application/json")
        self.wfile.write(json.dumps({"data": [{"id": NAME}]}).encode())

    def do_POST(self) -> None:
        text, tool, arguments = next_line(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self._begin("text/event-stream")
        with contextlib.suppress(ConnectionError):  # The turn was stopped, or its worker killed.
            for word in re.findall(r"\S+\s*", text):
                time.sleep(WORD_SECONDS)
                self._send({"content": word})
            if tool:
                self._send({"tool_calls": [{"function": {"name": tool, "arguments": json.dumps(arguments)}}]})
            self._send({}, "stop")

    def _begin(self, kind: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()

    def _send(self, delta: dict[str, Any], finish: str | None = None) -> None:
        chunk = {"choices": [{"delta": delta, "finish_reason": finish}]}
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
