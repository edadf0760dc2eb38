"""Where things are kept. Every process derives the same places from the same environment."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

from protocol.errors import Code, Refusal

# sockaddr_un holds 104 bytes on macOS and 108 on Linux.
_SOCKET_PATH_BYTES = 100
DEFAULT_PROFILE = "default"


class _ProfileChoice(msgspec.Struct):
    version: Literal[1]
    active: str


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
    def profile_choice(self) -> Path:
        return self.state / "profile.json"

    @property
    def active_profile(self) -> str:
        try:
            name = msgspec.json.decode(self.profile_choice.read_bytes(), type=_ProfileChoice).active
        except (FileNotFoundError, NotADirectoryError):
            return DEFAULT_PROFILE
        except (OSError, msgspec.DecodeError) as error:
            raise Refusal(
                Code.BAD_CONFIG, f"{self.profile_choice}: {error}. Run `tinyharness profile use`."
            ) from None
        if not self.profile(name).is_dir():
            raise Refusal(
                Code.BAD_CONFIG,
                f"The profile {name} is gone. Run `tinyharness profile use {DEFAULT_PROFILE}`.",
            )
        return name

    def profile(self, name: str | None = None) -> Path:
        """The folder of the named profile, or of the active one."""
        name = name or self.active_profile
        return self.config if name == DEFAULT_PROFILE else self.config / "profiles" / name

    @property
    def config_file(self) -> Path:
        return self.profile() / "config.json"

    @property
    def auth_file(self) -> Path:
        return self.config / "auth.json"

    @property
    def run(self) -> Path:
        """The folder that the supervisor keeps locked for as long as it lives."""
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
