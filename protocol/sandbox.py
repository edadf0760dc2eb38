"""What a confined process may touch, and the messages between the supervisor and a runner."""

from typing import Literal

import msgspec

Level = Literal["full", "reduced", "seatbelt", "none"]
TURN_FILE_PREFIX = "tinyharness-"
"""In a session's temporary folder, what has such a name is removed when the turn ends."""


class Namespaces(msgspec.Struct, frozen=True):
    """Descriptors of a session's network namespace, and of the user namespace that owns it."""

    users: int
    network: int


class Policy(msgspec.Struct, frozen=True, tag=True):
    """Everything is read-only unless named. Where paths nest, the longer one wins."""

    level: Level
    writable: tuple[str, ...] = ()
    read_only: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    temporary: str | None = None
    """The private folder that stands in for /tmp."""
    network: bool = False
    replaced: tuple[tuple[str, str], ...] = ()
    """Read-only files, each with the file that is shown in its place. Only the full sandbox can do this."""
    passed_descriptors: tuple[int, ...] = ()
    """Descriptors that a runner inherits only to give them to a program."""
    session: str = ""
    """The session whose memory and disk limits these processes count against."""
    home: str | None = None
    """A folder that can be neither read nor listed, except for the paths that the policy names."""
    links: tuple[tuple[str, str], ...] = ()
    """The symbolic links to make in `home` and in hidden folders, each with its target."""
    loopback: Namespaces | None = None
    """The loopback that a session's commands share. Without it, a sandbox has its own, or the host's."""

    @property
    def descriptors(self) -> tuple[int, ...]:
        shared = (self.loopback.users, self.loopback.network) if self.loopback else ()
        return (*self.passed_descriptors, *shared)


class MakeLoopback(msgspec.Struct, frozen=True, tag=True):
    """Sent in place of a policy. The answer is descriptors: the two namespaces, then the socket tables."""

    reply_to: int


class MakeSockets(msgspec.Struct, frozen=True, tag=True):
    """Sent in place of a policy. The answer is descriptors: unconnected TCP sockets of that loopback."""

    reply_to: int
    loopback: Namespaces
    family: int
    count: int


class Findings(msgspec.Struct, frozen=True):
    """What a confined probe tried, and found that it could not do."""

    writes_confined: bool = False
    state_hidden: bool = False
    network_blocked: bool = False
    sockets_blocked: bool = False
    private_loopback: bool = False
    metadata_protected: bool = False
    signals_blocked: bool = False


class Run(msgspec.Struct, frozen=True, tag=True):
    argv: tuple[str, ...]
    cwd: str
    environment: dict[str, str]
    timeout: float
    stdin: bytes = b""
    separate: bool = False
    """Keep standard error apart from standard output, and keep much more of both."""
    output_file: str | None = None
    """A file that receives standard output, whole and unchanged."""


class Serve(msgspec.Struct, frozen=True, tag=True):
    """Start a program and leave it running. It is answered with `Ready`, or `Finished` if it cannot start."""

    argv: tuple[str, ...]
    cwd: str
    environment: dict[str, str]
    streams: tuple[int, int, int]
    """Descriptors that the runner inherited."""
    exit_pipe: int | None = None
    """Gets the program's exit code once the program, and all that it started, have ended."""
    is_a_terminal: bool = False
    """Its input becomes its controlling terminal, and its exit is reported without waiting for others."""


class Pause(msgspec.Struct, frozen=True, tag=True):
    """Freeze what earlier commands left running."""


class Resume(msgspec.Struct, frozen=True, tag=True):
    pass


class Terminate(msgspec.Struct, frozen=True, tag=True):
    """Ask every process to end."""


Order = Run | Serve | Pause | Resume | Terminate


class Ready(msgspec.Struct, frozen=True, tag=True):
    """The sandbox is built, and the runner takes orders."""

    listens_on_the_host: bool = False
    """A server in this sandbox is reached at its own port, with no relay."""


class Progress(msgspec.Struct, frozen=True, tag=True):
    output: str


class Finished(msgspec.Struct, frozen=True, tag=True):
    output: str
    exit_code: int
    timed_out: bool = False
    truncated: bool = False
    errors: str = ""
    left_running: bool = False
    """This command or an earlier one left a process running."""
    left_its_own: bool = False
    """It was this command that did."""


class Signalled(msgspec.Struct, frozen=True, tag=True):
    processes: int


class Unavailable(msgspec.Struct, frozen=True, tag=True):
    """The sandbox could not be built, so nothing was run."""

    reason: str


Notice = Ready | Progress | Finished | Signalled | Unavailable
