"""A small blocking client of the supervisor."""

import contextlib
import fcntl
import os
import socket
import subprocess
import sys
import time
from collections.abc import Generator
from typing import Any, cast

from protocol.errors import Code, Refusal
from protocol.frames import BlockingChannel
from protocol.home import Home
from protocol.records import ClientKind
from protocol.requests import AnyRequest, Envelope, Ping, Request, Response, Result, Stop

START_SECONDS = 30
# -P keeps the current folder off the import path, so that a project's own `worker/` cannot shadow ours.
SUPERVISOR_COMMAND = (sys.executable, "-P", "-m", "supervisor")


class NotRunning(Refusal):
    def __init__(self) -> None:
        super().__init__(Code.SERVICE_UNAVAILABLE, "TinyHarness is not running. Run `tinyharness start`.")


class ConnectionLost(Refusal):
    def __init__(self) -> None:
        super().__init__(
            Code.SERVICE_UNAVAILABLE,
            "The service ended before it answered. See what it recorded with `tinyharness sessions`.",
        )


def response_type(request: Request[Any]) -> Any:
    return cast(Any, Response)[request.answer]


def unwrap(response: Response[Result]) -> Result:
    if response.error:
        raise Refusal(response.error.code, response.error.message, response.error.remedy)
    return cast(Result, response.result)


class Client:
    """Every method raises `Refusal` for a request that was not carried out."""

    def __init__(
        self,
        home: Home,
        kind: ClientKind = "terminal",
        variables: dict[str, str] | None = None,
        environment: dict[str, str] | None = None,
    ) -> None:
        self.home = home
        self._kind = kind
        self._variables = variables
        self._environment = environment
        self.terminal = ""

    def envelope(self, request: Request[Any]) -> Envelope:
        return Envelope(
            cast(AnyRequest, request), self._kind, self._variables, self._environment, self.terminal
        )

    def ask(self, request: Request[Result]) -> Result:
        with contextlib.closing(self.stream(request)) as answers:
            return next(answers)

    def stream(self, request: Request[Result]) -> Generator[Result, None, None]:
        with self._connect() as connection:
            channel = BlockingChannel(connection)
            try:
                channel.send(self.envelope(request))
                while True:
                    yield unwrap(channel.receive(response_type(request)))
            except (EOFError, ConnectionError):
                raise ConnectionLost from None

    def is_running(self) -> bool:
        try:
            self.ask(Ping())  # Connecting is not enough: a dying supervisor's socket still accepts.
        except Refusal as refusal:
            if refusal.code in (Code.SERVICE_UNAVAILABLE, Code.SERVICE_STOPPED):
                return False
            raise
        return True

    def start_service(self, *, for_work: bool = True) -> None:
        """Returns once a supervisor answers. If several start at once, only the one with the lease stays."""
        deadline = time.monotonic() + START_SECONDS
        while not self.is_running():
            if time.monotonic() > deadline:
                raise Refusal(
                    Code.SERVICE_UNAVAILABLE, f"The service does not answer. See {self.home.log_file}."
                )
            if self._lease_is_free():
                self._launch(["--for-work"] if for_work else [])
            else:
                time.sleep(0.02)

    def stop_service(self) -> bool:
        """Returns whether the service was running, once its processes have ended and the lease is free."""
        try:
            with contextlib.suppress(ConnectionLost):
                list(self.stream(Stop()))
        except NotRunning:
            return False
        return True

    def _connect(self) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        try:
            with self.home.socket_address() as address:
                connection.connect(address)
        except (FileNotFoundError, NotADirectoryError, ConnectionError):
            connection.close()
            raise NotRunning from None
        except OSError as error:
            connection.close()
            raise self._unusable(error) from None
        return connection

    def _unusable(self, error: OSError) -> Refusal:
        return Refusal(
            Code.STORAGE_FAILED,
            f"Cannot use {self.home.state} ({error.strerror}). Set TINYHARNESS_HOME to a folder of your own.",
        )

    def _lease_is_free(self) -> bool:
        try:
            self.home.create()
            folder = os.open(self.home.run, os.O_RDONLY)
        except OSError as error:
            raise self._unusable(error) from None
        try:
            fcntl.flock(folder, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        finally:
            os.close(folder)
        return True

    def _launch(self, options: list[str]) -> None:
        parent_end, child_end = socket.socketpair()
        environment = dict(os.environ)
        if "TINYHARNESS_HOME" in environment or self.home != Home.from_environment():
            environment["TINYHARNESS_HOME"] = str(self.home.state)
        try:
            log = os.open(self.home.log_file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        except OSError as error:
            raise self._unusable(error) from None
        with parent_end:
            with child_end, open(log, "wb"):
                starter = subprocess.Popen(
                    [*SUPERVISOR_COMMAND, "--detach", str(child_end.fileno()), *options],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[child_end.fileno()],
                    cwd="/",
                    env=environment,
                    start_new_session=True,
                )
            starter.wait()
            try:
                unwrap(BlockingChannel(parent_end).receive(Response[None]))
            except EOFError:
                message = f"The service could not start. See {self.home.log_file}."
                raise Refusal(Code.SERVICE_UNAVAILABLE, message) from None
            except Refusal as refusal:
                if refusal.code != Code.ALREADY_RUNNING:
                    raise
