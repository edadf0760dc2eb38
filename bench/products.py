"""TinyHarness, OpenCode and pi behind the same few methods, each in a scratch home."""

import base64
import json
import os
import socket
import subprocess
import sys
import urllib.request
import uuid
from pathlib import Path

import psutil

from bench.measuring import TimedModel
from protocol import requests as q
from protocol.errors import Refusal
from tests.support.desk import EXECUTABLE, Desk, put
from tests.support.model import runs, uses, writes

PEERS = Path(sys.prefix, "peers/node_modules")


class Product:
    def __init__(self, root, repository):
        self.root, self.repository, self.folder = root, repository, repository
        self.model = TimedModel()
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(root / "user"),
            "LANG": "C.UTF-8",
            "TERM": "xterm",
        }
        (root / "user").mkdir(parents=True, exist_ok=True)

    def run(self, *arguments):
        command = [*self.program, *arguments]
        subprocess.run(
            command,
            cwd=self.repository,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        )

    def turn(self):
        self.begin()
        self.wait()

    def check(self):
        """Fails unless the latest turn has succeeded. It is left out of what is timed."""

    def memory(self):
        """In MiB. Pages that its processes share count once."""
        processes = [self.server, *self.server.children(recursive=True)]
        return sum(process.memory_full_info().pss for process in processes) / 2**20

    def close(self):
        self.stop()
        self.model.close()


class TinyHarness(Product):
    name, program, prompt_sign = "TinyHarness", (EXECUTABLE,), "Ctrl-D detaches"
    write, shell = staticmethod(writes), staticmethod(runs)

    def __init__(self, root, repository):
        self.desk = Desk(root)
        super().__init__(root, repository)
        self.desk.model.close()
        self.desk.repo, self.desk.model, self.env = repository, self.model, self.desk.env
        self.env |= {"OPENAI_BASE_URL": self.model.url, "TERM": "xterm"}

    def start(self, *, asks=False):
        self.env["APPROVAL_POLICY"] = "always" if asks else "never"
        self.run("start")
        self.server = self.desk.process("supervisor")

    def stop(self):
        self.desk.stop()

    def open(self):
        self.folder = self.desk.open().work
        return self.desk.id

    def begin(self, session=None):
        self.desk.client().ask(q.Send("Go on.", uuid.uuid4().hex, session=session or self.desk.id))

    def wait(self, session=None):
        assert self.desk.client().ask(q.Wait(session or self.desk.id)).state == "completed"

    def one_shot(self):
        self.run("run", "hi")

    def attach(self):
        return [*self.program, "attach", self.desk.id]

    def history(self):
        return json.dumps(
            [str(self.desk.ask(q.ShowTurn(self.desk.id, turn.id))) for turn in self.desk.show().turns]
        )

    def standing(self):
        return str(self.desk.wait().state)

    def pending(self):
        return self.desk.show().turns[-1].pending

    def undo(self):
        try:
            self.desk.do(q.Undo)
        except Refusal:
            self.desk.do(q.Undo, True)


class OpenCode(Product):
    """Version 2, with its background service."""

    name, prompt_sign = "OpenCode", "Ask anything"
    server = None

    def __init__(self, root, repository):
        super().__init__(root, repository)
        builds = PEERS.glob("@opencode/cli-linux-*/bin/opencode")
        self.program = (min(builds, key=lambda path: len(str(path))),)
        self.env |= {
            f"OPENCODE_DISABLE_{part}": "1" for part in ("AUTOUPDATE", "MODELS_FETCH", "FREE_MODELS")
        }
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url, self._password = f"http://127.0.0.1:{port}/api", uuid.uuid4().hex
        self._configure("allow")
        self.run("service", "set", "port", str(port))
        self.run("service", "set", "password", self._password)

    def _configure(self, effect):
        provider = {
            "package": "@opencode/ai/providers/openai-compatible",
            "settings": {"baseURL": self.model.url, "apiKey": "x"},
            "models": {"m": {"limit": {"context": 1_000_000, "output": 8000}}},
        }
        config = {
            "update": "disable",
            "share": "disabled",
            "model": "mock/m",
            # These would look for local model servers.
            "plugins": [f"-opencode.provider.{name}" for name in ("ollama", "lmstudio", "vllm")],
            "providers": {"mock": provider},
            "permissions": [
                {"action": name, "resource": "*", "effect": effect} for name in ("edit", "shell")
            ],
        }
        put(self.root / "user/.config/opencode/opencode.json", json.dumps(config))

    @staticmethod
    def write(path, content):
        return uses("write", path=path, content=content)

    @staticmethod
    def shell(command):
        return uses("shell", command=command)

    def _ask(self, path, body=None):
        content = None if body is None else json.dumps(body).encode()
        secret = base64.b64encode(f"opencode:{self._password}".encode()).decode()
        headers = {"Content-Type": "application/json", "Authorization": f"Basic {secret}"}
        with urllib.request.urlopen(
            urllib.request.Request(self.url + path, content, headers), timeout=120
        ) as response:
            answer = json.loads(response.read() or "{}")
        return answer.get("data", answer)

    def start(self, *, asks=False):
        self._configure("ask" if asks else "allow")
        self.run("service", "start")
        self.server = psutil.Process(self._ask("/info")["pid"])

    def stop(self):
        self.run("service", "stop")

    def open(self):
        self.session = self._ask("/session", {"title": "Bench", "location": {"directory": str(self.folder)}})[
            "id"
        ]
        return self.session

    def begin(self, session=None):
        self._prompt = self._ask(f"/session/{session or self.session}/prompt", {"text": "Go on."})

    def wait(self, session=None):
        self._ask(f"/experimental/session/{session or self.session}/wait", {})

    def check(self):
        assert self._ask(f"/session/{self.session}")["outcome"] == "succeeded"

    def one_shot(self):
        self.run("run", "--title", "Bench", "hi")

    def attach(self):
        return [*self.program]

    def history(self):
        return json.dumps(self._ask(f"/session/{self.session}/message"))

    def standing(self):
        self.wait()
        return self._ask(f"/session/{self.session}")["outcome"]

    def pending(self):
        return self._ask(f"/session/{self.session}/permission")

    def undo(self):
        self._ask(f"/session/{self.session}/revert/stage", {"messageID": self._prompt["id"], "files": True})


class Pi(Product):
    """It has no server, so each turn is a run of its own."""

    name, program = "pi", (PEERS / "node/bin/node", PEERS / ".bin/pi")

    def __init__(self, root, repository):
        super().__init__(root, repository)
        provider = {
            "baseUrl": self.model.url,
            "api": "openai-completions",
            "apiKey": "x",
            "models": [{"id": "m"}],
        }
        put(root / "user/.pi/agent/models.json", json.dumps({"providers": {"mock": provider}}))
        self.env["PI_OFFLINE"] = "1"

    @staticmethod
    def write(path, content):
        return uses("write", path=path, content=content)

    @staticmethod
    def shell(command):
        return uses("bash", command=command)

    def start(self):
        pass

    stop = open = start

    def turn(self):
        self.run("--provider", "mock", "--model", "m", "-p", "Go on.")
