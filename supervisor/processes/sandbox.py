"""Which sandbox this machine can give, found by trying, and what each kind of process gets in it."""

import os
import sys
import tempfile
from pathlib import Path

import msgspec
import trio

from protocol.home import Home
from protocol.sandbox import Findings, Level, Policy
from protocol.views import SandboxView
from supervisor.git.worktree import Worktree
from supervisor.layout import SessionFiles, cache_folder
from supervisor.processes.children import Children, inherit, python_module
from supervisor.processes.workers import NETWORK_VARIABLES
from supervisor.rules.policy import Bounds
from supervisor.storage import make_folder, writing_to

PROBE_SECONDS = 20
_CREDENTIALS = (
    ".ssh .gnupg .aws .azure .kube .docker .netrc .git-credentials .pypirc .password-store .codex .claude "
    ".config/gh .config/gcloud .config/git/credentials .config/small-harness .local/share/opencode "
    ".local/share/keyrings .cargo/credentials.toml Library/Keychains"
)
_TOOLCHAIN_VARIABLES = (
    "JAVA_HOME",
    "GOROOT",
    "RUSTUP_HOME",
    "PYENV_ROOT",
    "NVM_DIR",
    "ASDF_DATA_DIR",
    "SDKROOT",
)
_GIT_IDENTITY = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "EMAIL")
_CACHES = {
    "XDG_CACHE_HOME": "",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "npm_config_cache": "npm",
    "npm_config_store_dir": "pnpm",
    "YARN_CACHE_FOLDER": "yarn",
    "CARGO_HOME": "cargo",
    "GOMODCACHE": "go-mod",
    "GRADLE_USER_HOME": "gradle",
}
_NEVER_ASK = {"EDITOR": "false", "VISUAL": "false", "GIT_EDITOR": "false", "PAGER": "cat", "GIT_PAGER": "cat"}
_QUIET = {"TERM": "dumb", "NO_COLOR": "1", "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}

_SUMMARIES: dict[Level, str] = {
    "full": "Confined by namespaces and Landlock.",
    "reduced": "Reduced confinement, by Landlock and seccomp: commands get no sockets at all, "
    "and can change the permissions of files outside.",
    "seatbelt": "Confined by Seatbelt, which is untested: commands get no sockets at all.",
    "none": "Unconfined: file tools still refuse outside paths, and every command asks.",
}
_ADVICE: dict[Level, str] = {
    "reduced": "Allow unprivileged user namespaces for full confinement; docs/security.md says how.",
    "none": "Confinement needs Linux 5.13 or later with Landlock enabled; docs/security.md says how.",
}


async def probe(children: Children, scratch: Path) -> SandboxView:
    """The strongest level whose probe could neither write outside, read a secret, nor reach a server."""
    levels: tuple[Level, ...] = ("seatbelt",) if sys.platform == "darwin" else ("full", "reduced")
    for level in levels:
        with tempfile.TemporaryDirectory(dir=scratch) as folder, trio.move_on_after(PROBE_SECONDS):
            done = await children.run(python_module("worker.sandbox.probe", level, folder), inherit())
            if done.code == 0 and (found := describe(level, done.output)):
                return found
    return SandboxView(level="none", summary=_SUMMARIES["none"], enforced=Findings(), advice=_ADVICE["none"])


def describe(level: Level, probe_output: bytes) -> SandboxView | None:
    found = msgspec.json.decode(probe_output, type=Findings)
    if not (found.writes_confined and found.state_hidden and found.network_blocked):
        return None
    return SandboxView(level=level, summary=_SUMMARIES[level], enforced=found, advice=_ADVICE.get(level))


def _hidden(home: Home) -> tuple[Path, ...]:
    credentials = (Path.home() / name for name in _CREDENTIALS.split())
    return tuple(
        {path.resolve() for path in (home.config, home.state, home.data, home.auth_file, *credentials)}
    )


def errand_policy(home: Home, level: Level) -> Policy:
    return Policy(level, hidden=tuple(map(str, _hidden(home))), network=True)


class Confinement:
    """One session's limits."""

    def __init__(self, home: Home, level: Level, worktree: Worktree) -> None:
        origin = worktree.origin
        self._worktree = worktree
        self._cache = cache_folder(home, origin)
        self.temporary = SessionFiles(home, origin.session).temporary
        self.bounds = Bounds(level, worktree.path, (self.temporary, self._cache), _hidden(home))
        with writing_to(home.data):
            make_folder(self._cache)
            make_folder(self.temporary)

    def policy(self, *, network: bool, committing: bool = False) -> Policy:
        worktree = self._worktree
        writable = [worktree.path, *self.bounds.own]
        read_only = [worktree.path / ".git", worktree.common_dir]
        if any(Path(folder) in Path.home().resolve().parents for folder in ("/tmp", "/var/tmp")):
            read_only.append(
                Path.home().resolve()
            )  # Or the private /tmp would cover the user's own settings.
        if committing:
            writable += worktree.folders_a_commit_writes()
            read_only += worktree.parts_a_commit_leaves()
        return Policy(
            self.bounds.level,
            tuple(map(str, writable)),
            tuple(map(str, read_only)),
            tuple(map(str, self.bounds.hidden)),
            str(self.temporary),
            network,
        )

    def environment(self, path: str | None, *, network: bool = False) -> dict[str, str]:
        names = (
            *_TOOLCHAIN_VARIABLES,
            *_GIT_IDENTITY,
            "GIT_CONFIG_GLOBAL",
            *(NETWORK_VARIABLES if network else ()),
        )
        caches = {name: str(self._cache / folder) for name, folder in _CACHES.items()}
        ours = {"TMPDIR": str(self.temporary), "PATH": path or os.environ.get("PATH", os.defpath)}
        return inherit(*names) | caches | _NEVER_ASK | _QUIET | ours
