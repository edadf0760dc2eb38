"""Runs a separate service for the demo, in a temporary home that is deleted afterwards."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from http.server import ThreadingHTTPServer
from pathlib import Path

from protocol.client import Client
from protocol.errors import Code, Refusal
from protocol.home import Home
from protocol.requests import NewSession
from protocol.settings import client_variables
from protocol.views import SessionView
from ui.demo import model, sample


@contextlib.contextmanager
def demo_service() -> Iterator[tuple[Client, SessionView]]:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    # The demo must not use the user's own model or keys.
    for name in client_variables(os.environ).keys() - {"PATH"}:
        del os.environ[name]
    os.environ |= {"TINYHARNESS_PORT": "0"}
    with (
        tempfile.TemporaryDirectory(prefix="tinyharness-demo-") as folder,
        ThreadingHTTPServer(("127.0.0.1", 0), model.Handler) as server,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        home = Home.at(Path(folder, "home"))
        repository = Path(folder, "tally")
        home.create()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        config = {
            "backend": "compatible",
            "baseUrl": url,
            "modelOverride": model.NAME,
            "inherit": {"opencode": False, "smallharness": False},
        }
        home.config_file.write_text(json.dumps(config))
        try:
            sample.create(repository)
        except (OSError, subprocess.CalledProcessError) as error:
            raise Refusal(
                Code.GIT_FAILED, f"Cannot make the sample repository ({error}). Install Git."
            ) from None
        client = Client(home)
        try:
            client.start_service()
            yield client, client.ask(NewSession(str(repository)))
        finally:
            client.stop_service()
            server.shutdown()


def wait_for_end() -> None:
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            signal.pause()
