"""Where things are kept. Every process derives the same places from the same environment."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec

# sockaddr_un holds 104 bytes on macOS and 108 on Linux.
_SOCKET_PATH_BYTES = 100


class Home(msgspec.Struct, frozen=True):
    config: Path
    """The user's settings and stored keys."""
    state: Path
    """Journals, checkpoints and the control socket. No sandbox can see it."""
    data: Path
    """Worktrees, caches and temporary folders. A sandbox sees only its own."""

    @classmethod
    def from_environment(cls) -> "Home":
        if chosen := os.environ.get("TINYHARNESS_HOME"):
            return cls.at(Path(chosen).expanduser())
        from platformdirs import PlatformDirs

        usual = PlatformDirs("tinyharness")
        return cls(
            usual.user_config_path.resolve(), usual.user_state_path.resolve(), usual.user_data_path.resolve()
        )

    @classmethod
    def at(cls, root: Path) -> "Home":
        root = root.resolve()
        return cls(root, root, root)

    @property
    def config_file(self) -> Path:
        return self.config / "config.json"

    @property
    def auth_file(self) -> Path:
        return self.config / "auth.json"

    @property
    def run(self) -> Path:
        """Locked by the supervisor for as long as it lives."""
        return self.state / "run"

    @property
    def log_file(self) -> Path:
        return self.state / "service.log"

    def create(self) -> None:
        for folder in (self.config, self.state, self.data, self.run):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    @contextlib.contextmanager
    def socket_address(self) -> Iterator[str]:
        """The control socket's path, through a short-lived symlink if the real one is too long."""
        direct = self.run / "control.sock"
        if len(os.fsencode(direct)) <= _SOCKET_PATH_BYTES:
            yield str(direct)
            return
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            shortcut = Path(folder, "run")
            shortcut.symlink_to(self.run)
            yield str(shortcut / direct.name)
