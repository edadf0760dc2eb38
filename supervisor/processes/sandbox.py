"""Which sandbox this machine can give, found by trying, and what each kind of process gets in it."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import msgspec
import trio

from protocol.home import Home
from protocol.jobs import WorktreeJob
from protocol.sandbox import Findings, Level, Policy
from protocol.settings import CommitSettings, Settings
from protocol.views import SandboxView
from supervisor.config.places import config_folder, data_folder
from supervisor.git.program import AGENT_VARIABLES, IDENTITY_VARIABLES
from supervisor.git.worktree import Worktree
from supervisor.layout import SessionFiles, cache_folder
from supervisor.processes.children import DESKTOP_VARIABLES, Children, inherit, python_module
from supervisor.processes.workers import NETWORK_VARIABLES
from supervisor.rules.policy import Bounds
from supervisor.storage import make_folder, writing_to

PROBE_SECONDS = 20
_CREDENTIALS = (
    ".ssh .gnupg .aws .azure .kube .docker .netrc .git-credentials .pypirc .password-store .codex .claude "
    ".config/gh .config/gcloud .config/git/credentials .config/small-harness .local/share/opencode "
    ".config/opencode .local/share/keyrings .cargo/credentials.toml Library/Keychains"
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
_CACHES = {
    "XDG_CACHE_HOME": "",
    "npm_config_cache": "npm",
    "PNPM_HOME": "pnpm",
    "YARN_CACHE_FOLDER": "yarn",
}
# These hold dependencies that work offline, so the user's own is read until a download makes ours.
_STORES = {
    "CARGO_HOME": ".cargo",
    "GOMODCACHE": "go/pkg/mod",
    "PRE_COMMIT_HOME": ".cache/pre-commit",
    "PLAYWRIGHT_BROWSERS_PATH": ".cache/ms-playwright",
}
_DOWNLOAD_VARIABLES = (
    "PIP_INDEX_URL",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
)
_NEVER_ASK = {"EDITOR": "false", "VISUAL": "false", "GIT_EDITOR": "false", "PAGER": "cat", "GIT_PAGER": "cat"}
_QUIET = {"TERM": "dumb", "NO_COLOR": "1", "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
# The cache is another mount, so uv could not link to it, and would warn of that each time.
_COPYING = {"UV_LINK_MODE": "copy"}
# Offline, npm would go on trying for over a minute. pip names the cause only when it tries again.
_GIVING_UP = {"npm_config_fetch_retries": "0", "PIP_RETRIES": "1", "CARGO_NET_RETRY": "0"}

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


def hidden_paths(home: Home) -> tuple[Path, ...]:
    moved = [
        config_folder(os.environ, "opencode"),
        config_folder(os.environ, "small-harness"),
        data_folder(os.environ, "opencode"),
    ]
    credentials = [*(Path.home() / name for name in _CREDENTIALS.split()), *filter(None, moved)]
    ours = home.config, home.state, home.data, home.auth_file
    return tuple(map(Path, set(map(os.path.realpath, (*ours, *credentials)))))


def errand_policy(home: Home, level: Level) -> Policy:
    return Policy(level, hidden=_names(hidden_paths(home)), network=True)


class Confinement:
    """One session's limits."""

    def __init__(self, home: Home, level: Level, worktree: Worktree) -> None:
        origin = worktree.origin
        self._worktree = worktree
        self._files = SessionFiles(home, origin.session)
        self._cache = cache_folder(home, origin.project_key)
        self.temporary = self._files.temporary
        self.bounds = Bounds(
            level,
            Path(origin.project) if origin.in_place else worktree.path,
            (self.temporary, self._cache),
            hidden_paths(home),
        )
        with writing_to(home.data):
            make_folder(self._cache)
            make_folder(self.temporary)

    def policy(self, *, network: bool, writing: bool = True) -> Policy:
        read_only = [self._worktree.path / ".git", self._worktree.common_dir]
        if any(Path(folder) in Path.home().resolve().parents for folder in ("/tmp", "/var/tmp")):
            # Or the private /tmp would cover the user's own settings.
            read_only.append(Path.home().resolve())
        writable = list(self.bounds.own)
        (writable if writing and not self._worktree.origin.in_place else read_only).append(
            self.bounds.worktree
        )
        return Policy(
            self.bounds.level,
            _names(writable),
            _names(read_only),
            _names(self.bounds.hidden),
            str(self.temporary),
            network,
        )

    def job(self, settings: Settings) -> WorktreeJob:
        index = self._cache / "repository-map-1.msgpack"
        largest = settings.project_memory.max_file_bytes
        return WorktreeJob(self.policy(network=True), str(self.bounds.worktree), str(index), largest)

    def environment(self, path: str | None, *, network: bool = False) -> dict[str, str]:
        online = inherit(*NETWORK_VARIABLES, *_DOWNLOAD_VARIABLES) if network else {}
        found = inherit(*_TOOLCHAIN_VARIABLES, *IDENTITY_VARIABLES, "GIT_CONFIG_GLOBAL")
        # No URL with a password.
        found |= {name: value for name, value in online.items() if "@" not in value}
        found |= {name: str(self._cache / folder) for name, folder in _CACHES.items()}
        for name, usual in _STORES.items():
            ours, users = self._cache / name.lower(), Path(os.environ.get(name) or Path.home() / usual)
            found[name] = str(users if users.is_dir() and not (network or ours.is_dir()) else ours)
        own = {"TMPDIR": str(self.temporary), "PATH": self._search_path(path or found["PATH"])}
        return found | _NEVER_ASK | _QUIET | _COPYING | ({} if network else _GIVING_UP) | own

    def _search_path(self, path: str) -> str:
        """The source's own virtual environment would test the source, so the worktree's takes its place."""
        project, worktree = self._worktree.origin.project, self._worktree.path
        folders = [str(worktree / ".venv/bin")] if (worktree / ".venv/pyvenv.cfg").is_file() else []
        for folder in map(Path, path.split(os.pathsep)):
            # Where the home folder is itself the project, what is in it is still the user's own.
            is_projects = folder.is_relative_to(project) and not Path.home().is_relative_to(project)
            folders.append(str(worktree / folder.relative_to(project) if is_projects else folder))
        return os.pathsep.join(folders)

    def for_integration(self, granted: Iterable[str], path: str | None) -> tuple[Policy, dict[str, str]]:
        """For a hook or an MCP server. It has the network, so it gets caches that no model can write."""
        cache = self._cache.with_name(f"{self._cache.name}-integrations")
        temporary = cache / "tmp"
        with writing_to(cache):
            make_folder(temporary)
        usual = self.policy(network=True)
        writable = (
            *(each for each in usual.writable if each != str(self._cache)),
            str(cache),
            *filter(self.may_be_granted, granted),
        )
        read_only = (*usual.read_only, *_names((self._files.transcript, self._files.trace)))
        policy = msgspec.structs.replace(
            usual, writable=writable, read_only=read_only, temporary=str(temporary)
        )
        environment = inherit(*NETWORK_VARIABLES, *_DOWNLOAD_VARIABLES, *_TOOLCHAIN_VARIABLES)
        environment |= {name: str(cache / folder) for name, folder in _CACHES.items()}
        own = {
            "TMPDIR": str(temporary),
            "UV_TOOL_DIR": str(cache / "uv-tools"),
            "PATH": path or environment["PATH"],
        }
        return policy, environment | own

    def may_be_granted(self, name: str) -> bool:
        origin, folder = self._worktree.origin, Path(name)
        barred = (Path(origin.project), Path(origin.git_dir), *self.bounds.hidden)
        return folder.is_dir() and not any(
            folder.is_relative_to(each) or each.is_relative_to(folder) for each in barred
        )

    def for_commit(
        self, path: str | None, allowed: CommitSettings, *, confined: bool, writing: bool
    ) -> tuple[Policy, dict[str, str]]:
        if not confined:
            environment = self.environment(path, network=True) | inherit(*AGENT_VARIABLES, *DESKTOP_VARIABLES)
            return Policy("none", temporary=str(self.temporary), network=True), environment
        network, signing = (
            self._worktree.origin.project in (os.path.realpath(os.path.expanduser(each)) for each in projects)
            for projects in (allowed.network, allowed.signing_agent)
        )
        policy = self.policy(network=network, writing=writing)
        environment = self.environment(path, network=network)
        environment["PRE_COMMIT_HOME"] = str(self._writable_hook_store(Path(environment["PRE_COMMIT_HOME"])))
        writable, read_only = self._worktree.folders_a_commit_writes(), self._worktree.parts_a_commit_leaves()
        hidden, discarding = [], None
        if policy.level == "full":
            # Hooks such as lint-staged keep a backup in the stash. They get one that is thrown away.
            discarding = str(self._worktree.common_dir)
            read_only += self._worktree.parts_beside_the_stash()
        if signing:
            # The agents and the public keys, and still not the private ones.
            environment |= inherit(*AGENT_VARIABLES)
            gnupg = Path(os.environ.get("GNUPGHOME") or Path.home() / ".gnupg").resolve()
            agents = (
                os.environ.get("SSH_AUTH_SOCK"),
                f"/run/user/{os.getuid()}/gnupg",
                *gnupg.glob("S.gpg-agent"),
            )
            writable += [Path(agent).resolve() for agent in agents if agent and os.path.exists(agent)]
            read_only += [gnupg, *(key.resolve() for key in Path.home().glob(".ssh/*.pub"))]
            hidden = [gnupg / "private-keys-v1.d"]
        return msgspec.structs.replace(
            policy,
            writable=policy.writable + _names(writable),
            read_only=policy.read_only + _names(read_only),
            hidden=policy.hidden + _names(hidden),
            discarding=discarding,
        ), environment

    def _writable_hook_store(self, store: Path) -> Path:
        """pre-commit sets unstaged edits aside in its store. A copy of the list still finds the hooks."""
        if store.is_relative_to(self._cache) or not (store / "db.db").is_file():
            return store
        with writing_to(self.temporary):
            return Path(shutil.copy(store / "db.db", tempfile.mkdtemp(dir=self.temporary))).parent


def _names(paths: Iterable[Path]) -> tuple[str, ...]:
    return tuple(map(str, paths))
