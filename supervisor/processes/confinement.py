"""What each kind of a session's processes gets in its sandbox."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import trio
from msgspec.structs import replace

from protocol.home import Home
from protocol.jobs import WorktreeJob
from protocol.sandbox import Level, Policy
from protocol.settings import CommitSettings, Settings
from supervisor.git import user_config
from supervisor.git.program import AGENT_VARIABLES
from supervisor.git.worktree import Worktree, restore_file
from supervisor.layout import cache_folder
from supervisor.processes import environments, toolchains
from supervisor.processes.children import DESKTOP_VARIABLES, inherit
from supervisor.processes.home_access import HomeAccess
from supervisor.processes.sandbox import hidden_paths
from supervisor.rules.policy import Bounds
from supervisor.rules.secret_values import secrets_in
from supervisor.sessions.live import LiveSession
from supervisor.sessions.secret_files import text_of
from supervisor.storage import make_folder, writing_to

_CERTIFICATE = re.compile(r"/[^\s\"']+\.(?:pem|crt|cer)\b")


class Sandbox(NamedTuple):
    policy: Policy
    environment: dict[str, str]


class Confinement:
    def __init__(self, home: Home, level: Level, worktree: Worktree, session: LiveSession) -> None:
        origin = worktree.origin
        self._worktree = worktree
        self._session = session
        self._cache = cache_folder(home, origin.project_key)
        self._git_config = session.files.folder / "gitconfig"
        self._search_path = session.search_path or inherit()["PATH"]
        self._usual_access: HomeAccess | None = None
        self._looking = trio.Lock()
        self.temporary = session.files.temporary
        self.bounds = Bounds(
            level,
            Path(origin.project) if origin.in_place else worktree.path,
            (self.temporary, self._cache),
            hidden_paths(home),
            Path.home().resolve(),
        )
        with writing_to(home.data):
            make_folder(self._cache)
            make_folder(self.temporary)

    def job(self, settings: Settings) -> WorktreeJob:
        """The worker runs only our own code, and reads only the paths that the supervisor has allowed."""
        policy = self._policy(network=True)
        if any(Path(folder) in self.bounds.home.parents for folder in ("/tmp", "/var/tmp")):
            # Or the private /tmp would cover it.
            policy = replace(policy, read_only=(*policy.read_only, str(self.bounds.home)))
        index = self._cache / "repository-map-1.msgpack"
        return WorktreeJob(
            policy, str(self.bounds.worktree), str(index), settings.project_memory.max_file_bytes
        )

    async def for_command(
        self, *, network: bool, reads: Iterable[Path] = (), writing: bool = True
    ) -> Sandbox:
        access = await self._access(reads, downloads=network)
        search_path = environments.search_path_in(self._worktree, self._search_path)
        environment = environments.for_a_command(self._cache, self.temporary, search_path, network=network)
        policy = self._with_the_home_closed(self._policy(network=network, writing=writing), access)
        return self._with_the_git_config(policy, environment)

    async def for_integration(self, command: str, writes: Iterable[str], reads: Iterable[Path]) -> Sandbox:
        """For a hook or an MCP server. It has the network, so it gets caches that no model can write."""
        cache = self._cache.with_name(f"{self._cache.name}-integrations")
        temporary = cache / "tmp"
        with writing_to(cache):
            make_folder(temporary)
        program = os.path.basename(command.strip().partition(" ")[0])
        access = await self._access(reads, downloads=program in toolchains.PACKAGE_RUNNERS)
        await trio.to_thread.run_sync(access.open_scripts_in, command)
        usual = self._policy(network=True)
        files = self._session.files
        policy = replace(
            usual,
            writable=(
                *(path for path in usual.writable if path != str(self._cache)),
                str(cache),
                *filter(self.may_be_granted, writes),
            ),
            read_only=(*usual.read_only, *_names((files.transcript, files.trace))),
            temporary=str(temporary),
        )
        environment = environments.for_an_integration(cache, temporary, self._search_path)
        return self._with_the_git_config(self._with_the_home_closed(policy, access), environment)

    def may_be_granted(self, name: str) -> bool:
        origin, folder = self._worktree.origin, Path(name)
        barred = (Path(origin.project), Path(origin.git_dir), *self.bounds.hidden)
        return folder.is_dir() and not any(
            folder.is_relative_to(each) or each.is_relative_to(folder) for each in barred
        )

    async def for_commit(
        self, allowed: CommitSettings, reads: Iterable[Path], *, confined: bool, writing: bool
    ) -> Sandbox:
        if not confined:
            search_path = environments.search_path_in(self._worktree, self._search_path)
            environment = environments.for_a_command(self._cache, self.temporary, search_path, network=True)
            environment |= inherit(*AGENT_VARIABLES, *DESKTOP_VARIABLES)
            return Sandbox(
                Policy("none", temporary=str(self.temporary), network=True, session=self._session.files.id),
                environment,
            )
        network, signing = (
            self._worktree.origin.project in (os.path.realpath(os.path.expanduser(each)) for each in projects)
            for projects in (allowed.network, allowed.signing_agent)
        )
        policy, environment = await self.for_command(network=network, reads=reads, writing=writing)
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
        policy = replace(
            policy,
            writable=policy.writable + _names(writable),
            read_only=policy.read_only + _names(read_only),
            hidden=policy.hidden + _names(hidden),
            discarding=discarding,
        )
        return Sandbox(policy, environment)

    def _policy(self, *, network: bool, writing: bool = True) -> Policy:
        origin = self._worktree.origin
        read_only = [self._worktree.path / ".git", self._worktree.common_dir]
        writable = list(self.bounds.own)
        if not origin.in_place:
            (writable if writing else read_only).append(self._worktree.path)
        if not self.bounds.home.is_relative_to(origin.project):
            read_only.append(Path(origin.project))
        hidden = _names(self.bounds.hidden)
        return Policy(
            self.bounds.level,
            _names(writable),
            _names(read_only),
            hidden,
            str(self.temporary),
            network,
            session=origin.session,
        )

    def _with_the_home_closed(self, policy: Policy, access: HomeAccess) -> Policy:
        shown = [Path(path) for path in (*policy.writable, *policy.read_only)]
        # A read-only path inside a writable one would take that part's writes away.
        opened = [
            path
            for path in sorted(access.opened)
            if not any(map(path.is_relative_to, shown)) and access.opened.isdisjoint(path.parents)
        ]
        # Some accounts have the root folder for a home.
        is_closed = access.home not in access.opened and access.home != Path("/")
        return replace(
            policy,
            read_only=(*policy.read_only, *_names(opened), str(self._git_config)),
            hidden=(*policy.hidden, *_names(sorted(access.withheld))),
            home=str(access.home) if is_closed else None,
            links=tuple(sorted(access.links)),
        )

    def _with_the_git_config(self, policy: Policy, environment: dict[str, str]) -> Sandbox:
        """In its usual place where that can be arranged, since not every Git library reads the variable."""
        if policy.level == "full" and policy.home:
            link = (f"{policy.home}/.gitconfig", str(self._git_config))
            environment.pop("GIT_CONFIG_GLOBAL", None)
            return Sandbox(replace(policy, links=(link, *policy.links)), environment)
        own = {} if policy.level == "none" else {"GIT_CONFIG_GLOBAL": str(self._git_config)}
        return Sandbox(policy, environment | own)

    async def _access(self, reads: Iterable[Path], *, downloads: bool) -> HomeAccess:
        async with self._looking:
            if self._usual_access is None:
                config = await user_config.read(self._worktree)
                self._usual_access = await trio.to_thread.run_sync(self._find_the_usual_access, config)
        access = self._usual_access.copy()

        def add() -> None:
            for path in reads:
                access.grant(path)
            if downloads:
                self._open_package_configs(access)

        await trio.to_thread.run_sync(add)
        return access

    def _find_the_usual_access(self, config: user_config.UserConfig) -> HomeAccess:
        restore_file(self._git_config, config.text)
        access = HomeAccess(self.bounds.hidden)
        access.open_toolchains(self._search_path)
        certificates = inherit(*environments.CERTIFICATE_VARIABLES)
        named = [
            Path(certificates[name]) for name in environments.CERTIFICATE_VARIABLES if name in certificates
        ]
        for path in (*environments.package_stores(), *config.files, *named):
            access.open(path.absolute())
        for path in (*access.places(toolchains.BUILD_SETTINGS), *access.withheld):
            if not secrets_in(text_of(path)):
                access.open(path)
        for command in config.commands:
            access.open_scripts_in(command)
        # Git would pass over a hook that it cannot see, and say nothing.
        for hook in (hook for folder in config.hook_folders for hook in folder.glob("*") if not hook.suffix):
            if not Path(os.path.realpath(hook)).is_relative_to(self._worktree.origin.project):
                access.open_script(hook)
            access.open_scripts_in(text_of(hook))
        return access

    def _open_package_configs(self, access: HomeAccess) -> None:
        for config in (*access.places(toolchains.PACKAGE_CONFIGS), *access.withheld):
            text = text_of(config)
            self._session.redactor.learn(secrets_in(text))
            access.open(config)
            for certificate in map(Path, _CERTIFICATE.findall(text)):
                if "PRIVATE KEY" not in text_of(certificate):
                    access.open(certificate)

    def _writable_hook_store(self, store: Path) -> Path:
        """pre-commit sets unstaged edits aside in its store. A copy of the list still finds the hooks."""
        if store.is_relative_to(self._cache) or not (store / "db.db").is_file():
            return store
        with writing_to(self.temporary):
            return Path(shutil.copy(store / "db.db", tempfile.mkdtemp(dir=self.temporary))).parent


def _names(paths: Iterable[Path]) -> tuple[str, ...]:
    return tuple(map(str, paths))
