"""Builds the sandbox policy and environment for each kind of process that a session runs."""

import os
import re
import secrets
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import trio
from msgspec.structs import replace

from protocol.jobs import WorktreeJob
from protocol.sandbox import TURN_FILE_PREFIX, Level, Policy
from protocol.settings import CommitSettings, Settings
from supervisor.base.layout import SessionFiles, cache_folder
from supervisor.base.secret_values import Secret, secrets_in
from supervisor.base.storage import make_folder, text_of, writing_to
from supervisor.git import user_config
from supervisor.git.program import AGENT_VARIABLES
from supervisor.git.untrusted_folder import UntrustedFolder
from supervisor.git.user_config import UserConfig
from supervisor.git.view import View
from supervisor.git.worktree import Worktree, restore_file
from supervisor.policy.judge import Bounds
from supervisor.processes.children import DESKTOP_VARIABLES, inherit
from supervisor.sandbox import environments, toolchains
from supervisor.sandbox.home_access import HomeAccess, is_shared

_CERTIFICATE = re.compile(r"/[^\s\"']+\.(?:pem|crt|cer)\b")


class Sandbox(NamedTuple):
    policy: Policy
    environment: dict[str, str]


class GitSandbox(NamedTuple):
    policy: Policy
    environment: dict[str, str]
    view: View
    config: UserConfig


class Confinement:
    def __init__(
        self,
        files: SessionFiles,
        worktree: Worktree,
        *,
        level: Level,
        hidden: tuple[Path, ...],
        search_path: str | None,
        learn_secrets: Callable[[Iterable[Secret]], None],
        variables: Mapping[str, str],
    ) -> None:
        self._variables = dict(variables)
        home = files.home
        origin = worktree.origin
        self._worktree = worktree
        self._files = files
        self._learn_secrets = learn_secrets
        self._cache = cache_folder(home, origin.project_key)
        self._git_config = files.folder / "gitconfig"
        self._search_path = search_path or inherit()["PATH"]
        self._usual_access: HomeAccess | None = None
        self._user_config: UserConfig | None = None
        self._scratch = home.run / "scratch"
        self.view = View(files.git_view, worktree, lasting=True)
        """The Git view that the session's commands share."""
        self._access_lock = trio.Lock()
        self.temporary = files.temporary
        self.bounds = Bounds(
            level,
            Path(origin.folder),
            (self.temporary, self._cache),
            hidden,
            Path.home().resolve(),
            origin.subfolder,
            tuple(path for path in map(Path, origin.copied_from) if path.is_relative_to(home.data)),
        )
        with writing_to(home.data):
            make_folder(self._cache)
            make_folder(self.temporary)

    def job(self, settings: Settings, skills: Iterable[Path] = (), *, writing: bool = True) -> WorktreeJob:
        """The worker runs only our own code, and reads only the paths that the supervisor has allowed."""
        policy = self.with_skills(self._policy(network=True, writing=writing), skills)
        if any(Path(folder) in self.bounds.home.parents for folder in ("/tmp", "/var/tmp")):
            # Otherwise the private /tmp would hide the home folder.
            policy = replace(policy, read_only=(*policy.read_only, str(self.bounds.home)))
        index = self._cache / "repository-map-1.msgpack"
        largest = settings.project_memory.max_file_bytes
        return WorktreeJob(policy, str(self.bounds.worktree), str(index), largest, self.bounds.subfolder)

    async def for_command(
        self,
        *,
        network: bool,
        reads: Iterable[Path] = (),
        writing: bool = True,
        programs: Iterable[Path] = (),
    ) -> Sandbox:
        """`programs` can be run even if they are in the home folder, and not on the PATH."""
        access = await self._access(reads, downloads=network)
        for program in programs:
            await trio.to_thread.run_sync(access.open_script, program)
        search_path = environments.search_path_in(self._worktree, self._search_path)
        environment = environments.for_a_command(self._cache, self.temporary, search_path, network=network)
        policy = self._with_the_home_closed(self._policy(network=network, writing=writing), access)
        return self._with_the_git_config(policy, self._variables | environment)

    def with_skills(self, policy: Policy, folders: Iterable[Path]) -> Policy:
        """Shows the folders of skills, which may lie inside a hidden one."""
        shown = [folder for folder in folders if self.may_show_a_skill(folder)]
        return replace(policy, read_only=(*policy.read_only, *_names(shown)))

    def may_show_a_skill(self, folder: Path) -> bool:
        """A link to a single file can make any folder a skill's, even the home folder."""
        is_wide = is_shared(folder) or any(path.is_relative_to(folder) for path in self.bounds.hidden)
        return not (is_wide or self.bounds.is_in_workspace(folder) or folder.is_symlink())

    async def with_session_view(self, sandbox: Sandbox, *, with_refs: bool) -> Sandbox:
        """Updates the session's Git view, and returns the sandbox with its Git pointed at that view."""
        config = await self.user_config()
        await self.view.fill(config, self._settings_for(self.view, config, sandbox), with_refs=with_refs)
        return self._with_view(self.view, sandbox)

    async def for_session_view(self, reads: Iterable[Path], *, writing: bool) -> GitSandbox:
        """Confines our own Git in the view as commands left it, with no more access than they had."""
        sandbox = await self.for_command(network=False, reads=reads, writing=writing)
        config = await self.user_config()
        self.view.write_settings(self._settings_for(self.view, config, sandbox))
        return GitSandbox(*self._with_view(self.view, sandbox), self.view, config)

    async def for_integration(self, command: str, writes: Iterable[str], reads: Iterable[Path]) -> Sandbox:
        """Confines a hook or an MCP server. It has the network, so it gets caches that no model can write."""
        cache = self._cache.with_name(f"{self._cache.name}-integrations")
        temporary = cache / "tmp"
        with writing_to(cache):
            make_folder(temporary)
        program = os.path.basename(command.strip().partition(" ")[0])
        access = await self._access(reads, downloads=program in toolchains.PACKAGE_RUNNERS)
        await trio.to_thread.run_sync(access.open_scripts_in, command)
        usual = self._policy(network=True)
        files = self._files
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
        origin = self._worktree.origin
        folder = Path(name)
        barred = (Path(origin.project), Path(origin.git_dir), *self.bounds.hidden)
        return folder.is_dir() and not any(
            folder.is_relative_to(path) or path.is_relative_to(folder) for path in barred
        )

    async def for_commit(
        self,
        allowed: CommitSettings,
        reads: Iterable[Path],
        *,
        confined: bool,
        writing: bool,
        sees: View | None = None,
    ) -> GitSandbox:
        """Confines Git in a new view that no model has written to. It may also read the view `sees`."""
        sandbox = await self._for_hooks(allowed, reads, writing=writing) if confined else self._unconfined()
        if sees:
            read_only = (*sandbox.policy.read_only, str(sees.git_dir))
            sandbox = sandbox._replace(policy=replace(sandbox.policy, read_only=read_only))
        view = View(self._scratch / f"git-{secrets.token_hex(8)}", self._worktree, lasting=False)
        config = await self.user_config()
        await view.fill(config, self._settings_for(view, config, sandbox))
        return GitSandbox(*self._with_view(view, sandbox), view, config)

    def _unconfined(self) -> Sandbox:
        search_path = environments.search_path_in(self._worktree, self._search_path)
        environment = environments.for_a_command(self._cache, self.temporary, search_path, network=True)
        environment |= inherit(*AGENT_VARIABLES, *DESKTOP_VARIABLES)
        policy = Policy("none", temporary=str(self.temporary), network=True, session=self._files.id)
        return Sandbox(policy, self._variables | environment)

    async def _for_hooks(self, allowed: CommitSettings, reads: Iterable[Path], *, writing: bool) -> Sandbox:
        project = self._worktree.origin.project
        network = _is_listed(project, allowed.network)
        signing = _is_listed(project, allowed.signing_agent)
        policy, environment = await self.for_command(network=network, reads=reads, writing=writing)
        environment["PRE_COMMIT_HOME"] = str(self._writable_hook_store(Path(environment["PRE_COMMIT_HOME"])))
        if signing:
            return Sandbox(_with_signing_agents(policy), environment | inherit(*AGENT_VARIABLES))
        return Sandbox(policy, environment)

    def _settings_for(self, view: View, config: UserConfig, sandbox: Sandbox) -> bytes:
        # An unconfined Git reads the real global file, whose `includeIf` does not match the view's path.
        return config.for_a_view(durable=view.lasting, with_global=sandbox.policy.level == "none")

    def _with_view(self, view: View, sandbox: Sandbox) -> Sandbox:
        policy = replace(sandbox.policy, writable=(*sandbox.policy.writable, str(view.git_dir)))
        # `git rebase --continue` and `git merge` open an editor, and the message that they offer will do.
        environment = sandbox.environment | {"GIT_EDITOR": "true"}
        if policy.level == "full":
            pointer = (str(self._worktree.path / ".git"), str(view.pointer))
            return Sandbox(replace(policy, replaced=(pointer,)), environment)
        environment["PATH"] = f"{view.programs}{os.pathsep}{environment['PATH']}"
        return Sandbox(replace(policy, read_only=(*policy.read_only, str(view.programs))), environment)

    async def user_config(self) -> UserConfig:
        self._user_config = self._user_config or await user_config.read(self._worktree)
        return self._user_config

    def _policy(self, *, network: bool, writing: bool = True) -> Policy:
        origin = self._worktree.origin
        read_only = [self._worktree.path / ".git", self._worktree.common_dir]
        writable = list(self.bounds.own)
        if self.bounds.worktree == self._worktree.path:
            worktree_access = writable if writing else read_only
            worktree_access.append(self._worktree.path)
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
            links=(*sorted(access.links), *self._links_from_ancestors()),
        )

    def _links_from_ancestors(self) -> list[tuple[str, str]]:
        """A copied virtual environment names the worktree that it was made in, which is hidden."""
        return [(str(path), str(self.bounds.worktree)) for path in self.bounds.former_names]

    def _with_the_git_config(self, policy: Policy, environment: dict[str, str]) -> Sandbox:
        """Adds the Git config, as `~/.gitconfig` if possible: not every library reads the variable."""
        if policy.level == "full" and policy.home:
            link = (f"{policy.home}/.gitconfig", str(self._git_config))
            environment.pop("GIT_CONFIG_GLOBAL", None)
            return Sandbox(replace(policy, links=(link, *policy.links)), environment)
        own = {} if policy.level == "none" else {"GIT_CONFIG_GLOBAL": str(self._git_config)}
        return Sandbox(policy, environment | own)

    async def _access(self, reads: Iterable[Path], *, downloads: bool) -> HomeAccess:
        async with self._access_lock:
            if self._usual_access is None:
                config = await self.user_config()
                self._usual_access = await trio.to_thread.run_sync(self._find_the_usual_access, config)
        access = self._usual_access.copy()

        def add() -> None:
            for path in reads:
                access.grant(path)
            if downloads:
                self._open_package_configs(access)

        await trio.to_thread.run_sync(add)
        return access

    def _find_the_usual_access(self, config: UserConfig) -> HomeAccess:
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
        # Git would silently skip a hook that it cannot see.
        for hook in (hook for folder in config.hook_folders for hook in folder.glob("*") if not hook.suffix):
            if not Path(os.path.realpath(hook)).is_relative_to(self._worktree.origin.project):
                access.open_script(hook)
            access.open_scripts_in(text_of(hook))
        return access

    def _open_package_configs(self, access: HomeAccess) -> None:
        for config in (*access.places(toolchains.PACKAGE_CONFIGS), *access.withheld):
            text = text_of(config)
            self._learn_secrets(secrets_in(text))
            access.open(config)
            for certificate in map(Path, _CERTIFICATE.findall(text)):
                if "PRIVATE KEY" not in text_of(certificate):
                    access.open(certificate)

    def _writable_hook_store(self, store: Path) -> Path:
        """Copies pre-commit's index to a writable folder, since it stashes unstaged edits in its store."""
        if store.is_relative_to(self._cache) or not (store / "db.db").is_file():
            return store
        with writing_to(self.temporary):
            name = f"{TURN_FILE_PREFIX}hooks-{secrets.token_hex(8)}"
            UntrustedFolder(self.temporary).write(f"{name}/db.db", (store / "db.db").read_bytes())
            return self.temporary / name


def _is_listed(project: str, projects: Iterable[str]) -> bool:
    return any(os.path.realpath(os.path.expanduser(listed)) == project for listed in projects)


def _with_signing_agents(policy: Policy) -> Policy:
    """Opens the SSH and GPG agents and the public keys. The private keys stay hidden."""
    gnupg = Path(os.environ.get("GNUPGHOME") or Path.home() / ".gnupg").resolve()
    agents = (os.environ.get("SSH_AUTH_SOCK"), f"/run/user/{os.getuid()}/gnupg", *gnupg.glob("S.gpg-agent"))
    sockets = [Path(agent).resolve() for agent in agents if agent and os.path.exists(agent)]
    public = [gnupg, *(key.resolve() for key in Path.home().glob(".ssh/*.pub"))]
    return replace(
        policy,
        writable=policy.writable + _names(sockets),
        read_only=policy.read_only + _names(public),
        hidden=(*policy.hidden, str(gnupg / "private-keys-v1.d")),
    )


def _names(paths: Iterable[Path]) -> tuple[str, ...]:
    return tuple(map(str, paths))
