"""Whether a call runs, asks or is refused. A refusal comes first, and nothing overrides it."""

import dataclasses
import fnmatch
import functools
import ipaddress
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from msgspec.structs import replace

from protocol.levels import LEVELS, Unasked
from protocol.records import Grant, Manner, ServerTool
from protocol.sandbox import Level
from protocol.settings import Settings
from protocol.tools import BatchEdit, Effect, FileRead, ServerCall, Shell, Tool, WebFetch
from supervisor.rules import permissions, programs
from supervisor.rules.grants import STOP_ASKING, call_hash, offers, paths_to_read
from supervisor.rules.subjects import EDIT, LOOK, READ, Command, File, Page

_NEVER = "No approval or setting allows a write there."


@dataclasses.dataclass(frozen=True)
class Allow:
    pass


@dataclasses.dataclass(frozen=True)
class Ask:
    risk: str | None = None
    offers: tuple[Grant, ...] = ()
    waivable: bool = True
    """Whether a blanket permission may answer it, if a lasting one could."""


@dataclasses.dataclass(frozen=True)
class Deny:
    reason: str


Verdict = Allow | Ask | Deny


def strictest(*verdicts: Verdict) -> Verdict:
    def strictness(verdict: Verdict) -> tuple[int, bool]:
        is_firm = isinstance(verdict, Ask) and not (verdict.offers and verdict.waivable)
        return (Allow, Ask, Deny).index(type(verdict)), is_firm

    return max(verdicts, key=strictness)


def unasked(verdict: Verdict, manner: Manner) -> Verdict:
    """What becomes of a question that the user has answered beforehand, or is not there to answer."""
    if not isinstance(verdict, Ask):
        return verdict
    if manner.waives and verdict.offers and verdict.waivable:
        return Allow()
    return (
        Deny("That needs the user's approval, and nobody is there to give it.")
        if manner.unattended
        else verdict
    )


@dataclasses.dataclass(frozen=True)
class Bounds:
    level: Level
    worktree: Path
    own: tuple[Path, ...]
    """The turn's temporary folder and the project's cache."""
    hidden: tuple[Path, ...]
    home: Path = Path("/")

    def is_ours(self, path: Path) -> bool:
        return any(path.is_relative_to(folder) for folder in (self.worktree, *self.own))

    def is_git_metadata(self, path: Path) -> bool:
        inside = path.is_relative_to(self.worktree)
        return inside and ".git" in (part.lower() for part in path.relative_to(self.worktree).parts)


@dataclasses.dataclass(frozen=True)
class Judge:
    settings: Settings
    bounds: Bounds
    grants: Collection[Grant]
    resolve: Callable[[str], Path]
    """Where a path leads, with every link followed."""
    served: Collection[ServerTool] = ()
    is_shared: Callable[[Path], bool] = lambda _: False
    """Whether a folder is too wide to offer, such as the home folder."""

    def verdict(self, tool: Tool, path: Path | None, *, routine: bool = False) -> Verdict:
        """We or the user chose a `routine` command. Only our own rules or a lack of sandbox make it ask."""
        own = self._own_verdict(tool, path, routine)
        if not self.settings.permissions or isinstance(own, Deny):
            return own
        call = permissions.Call(
            self.settings.permissions, self.bounds.worktree, self.bounds.own, self.resolve
        )
        rule = call.ruling(tool, path, self.served)
        if rule and rule.action == "deny":
            return Deny(f"The user's settings deny this, by the permission {rule.tool} {rule.pattern!r}.")
        if routine:
            return own
        if call.hides_something(tool) and not self._is_granted(tool):
            return strictest(
                own, Ask("Your rules cannot be checked against it.", offers(tool, None), waivable=False)
            )
        if rule and rule.action == "allow":
            return Allow() if isinstance(own, Ask) and self._may_be_allowed(tool, path, own) else own
        if rule and isinstance(own, Ask):
            return _without_a_level(own)
        if rule and isinstance(own, Allow):
            wary = dataclasses.replace(self, settings=replace(self.settings, approval_policy="always"))
            is_granted = tool.effect is not Effect.READ or self._is_granted(tool)
            asked = wary._own_verdict(tool, path, routine) if is_granted else Ask(None, offers(tool, None))
            return _without_a_level(asked)
        return own

    def guards_reading(self, name: str) -> bool:
        """Whether one of the user's rules denies reading this file, or asks about it."""
        tool, path = FileRead(name), self.resolve(name)
        if any(
            map(
                File(tool, path, self.bounds.worktree).touches,
                (*self.settings.rules.deny, *self.settings.rules.ask),
            )
        ):
            return True
        lists = tuple(
            tuple(rule for rule in rules if permissions.governs(rule.tool, tool.name))
            for rules in self.settings.permissions
        )
        rule = permissions.Call(lists, self.bounds.worktree, self.bounds.own, self.resolve).ruling(
            tool, path, ()
        )
        return rule is not None and rule.action in permissions.RESTRICTING

    def _may_be_allowed(self, tool: Tool, path: Path | None, ask: Ask) -> bool:
        """As far as a lasting approval could go: never the network, a private address or a read outside."""
        is_inside = path is None or self.bounds.is_ours(path)
        return bool(ask.offers) and is_inside and (ask.waivable or isinstance(tool, ServerCall))

    def _own_verdict(self, tool: Tool, path: Path | None, routine: bool) -> Verdict:
        if isinstance(tool, ServerCall):
            return self._by_name(tool)
        if isinstance(tool, WebFetch):
            return self._by_host(Page(tool))
        subject = (
            Command(tool, routine) if isinstance(tool, Shell) else File(tool, path, self.bounds.worktree)
        )
        rules = self.settings.rules
        reason = (
            self._forbidden_command(subject)
            if isinstance(subject, Command)
            else self._forbidden_path(subject)
        )
        if reason:
            return Deny(reason)
        if rule := next(filter(subject.touches, rules.deny), None):
            return Deny(f"The user's settings deny this, by the rule {rule!r}.")
        # What no lasting answer may cover gets no offer of one.
        if isinstance(subject, Command) and self.bounds.level == "none":
            return _ask_about(subject, "Unconfined: there is no sandbox here, so it can do whatever you can.")
        if rule := next(filter(subject.touches, rules.ask), None):
            why = f"Your rule {rule!r} asks about it."
            return (
                _ask_about(subject, " ".join((*self._extras(subject), why)))
                if isinstance(subject, Command)
                else Ask(why)
            )
        if self._is_granted(tool):
            return Allow()
        return self._by_command(subject) if isinstance(subject, Command) else self._by_path(subject)

    def _allowing(self) -> list[str]:
        return [*self.settings.rules.allow, *(grant.rule for grant in self.grants if grant.rule)]

    def _is_granted(self, tool: Tool) -> bool:
        return any(grant.call == call_hash(tool) for grant in self.grants)

    def _runs_unasked(self, kind: Unasked) -> bool:
        return kind in LEVELS[self.settings.approval_policy].unasked

    def _may_read(self, path: Path) -> bool:
        opened = map(self.resolve, paths_to_read(self._allowing()))
        return self.bounds.is_ours(path) or any(map(path.is_relative_to, opened))

    def _reads_to_ask(self, command: Command) -> list[Path]:
        return [path for path in map(self.resolve, command.tool.reads) if not self._may_read(path)]

    def _asks_for_the_network(self, command: Command) -> bool:
        return command.tool.network and not command.is_covered_by(self._allowing(), "network")

    def _extras(self, command: Command) -> list[str]:
        """What it wants beyond the usual sandbox, and has not been given."""
        extras = [f"It can read {path}." for path in self._reads_to_ask(command)]
        if self._asks_for_the_network(command):
            extras.append("With the network, it can send out whatever it can read.")
        return extras

    def _by_command(self, command: Command) -> Verdict:
        rules = self.settings.rules
        if extras := self._extras(command):
            reads = self._reads_to_ask(command)
            similar = (
                command.similar() if not reads else self._rule_to_read(reads[0]) if len(extras) == 1 else None
            )
            return _ask_about(command, " ".join(extras), offers(command.tool, similar), waivable=False)
        if not command.line.understood and any(r.startswith("shell") for r in (*rules.deny, *rules.ask)):
            why = "Your rules cannot be checked against it."
            return _ask_about(command, why, offers(command.tool, None), waivable=False)
        inspects = command.line.is_single and programs.only_inspects(command.line.commands[0])
        if (
            self._runs_unasked("commands")
            or (inspects and self._runs_unasked("inspections"))
            or (command.only_looks and LOOK in self._allowing())
            or command.is_routine
            or command.tool.network
            or command.is_covered_by(self._allowing(), "shell")
        ):
            return Allow()
        return _ask_about(command, None, (*offers(command.tool, command.similar()), STOP_ASKING))

    def _by_path(self, file: File) -> Verdict:
        if file.tool.effect is Effect.WRITE:
            # A batch asks at SmallHarness's three levels, as it does there.
            by_level = (
                not isinstance(file.tool, BatchEdit) or self.settings.approval_policy == "commands-only"
            )
            own_rules = (
                rule for rule in self._allowing() if rule.partition(":")[0] in (file.tool.name, EDIT)
            )
            if (by_level and self._runs_unasked("edits")) or any(map(file.touches, own_rules)):
                return Allow()
            return Ask(None, (*offers(file.tool, EDIT), *([STOP_ASKING] if by_level else [])))
        if file.path is None or self._may_read(file.path) or self.settings.outside_workspace == "allow":
            return Allow()
        if any(":/" in rule and file.touches(rule) for rule in self.settings.rules.allow):
            return Allow()
        # A file is seldom wanted without its neighbours.
        folder = file.path.parent if isinstance(file.tool, FileRead) else file.path
        similar = self._rule_to_read(folder) or self._rule_to_read(file.path)
        return Ask("Reads outside the workspace.", offers(file.tool, similar))

    def _rule_to_read(self, path: Path) -> str | None:
        is_too_wide = self.bounds.home.is_relative_to(path) or self.is_shared(path)
        return None if is_too_wide else f"{READ}:{path}"

    def _by_name(self, call: ServerCall) -> Verdict:
        rules, touches = self.settings.rules, functools.partial(fnmatch.fnmatchcase, call.tool)

        def first(some: Iterable[str]) -> str | None:
            return next(filter(touches, some), None)

        if rule := first(rules.deny):
            return Deny(f"The user's settings deny this, by the rule {rule!r}.")
        if rule := first(rules.ask):
            return Ask(f"Your rule {rule!r} asks about it.")
        if first(self._allowing()) or self._is_granted(call):
            return Allow()
        risk = "Undo cannot reverse what an MCP server does outside the worktree."
        return Ask(risk, offers(call, call.tool), waivable=False)

    def _by_host(self, page: Page) -> Verdict:
        rules, exact = self.settings.rules, f"{page.tool.name}:{page.host}"
        if not page.host:
            return Deny("That is not a plain http or https URL.")
        if rule := next(filter(page.touches, rules.deny), None):
            return Deny(f"The user's settings deny this, by the rule {rule!r}.")
        if rule := next(filter(page.touches, rules.ask), None):
            return Ask(f"Your rule {rule!r} asks about it.")
        if self._is_granted(page.tool):
            return Allow()
        if is_private(page.tool):
            risk = "It is on this machine or its private network."
            return Allow() if exact in rules.allow else Ask(risk, offers(page.tool, None), waivable=False)
        if any(map(page.touches, self._allowing())):
            return Allow()
        return Ask("A URL can leak whatever the model has read.", offers(page.tool, exact))

    def _forbidden_command(self, command: Command) -> str | None:
        for name, follows in programs.visible_writes(command.line):
            if self._is_outside(name, follows):
                return f"The command writes to {name}, outside the workspace. {_NEVER} Use $TMPDIR."
        reasons = (self._forbidden_read(self.resolve(name), searches=False) for name in command.tool.reads)
        return next(filter(None, reasons), None)

    def _forbidden_path(self, file: File) -> str | None:
        if (path := file.path) is None:
            return None
        if file.tool.effect is Effect.WRITE:
            if not path.is_relative_to(self.bounds.worktree):
                return f"That path is outside the workspace. {_NEVER}"
            if self.bounds.is_git_metadata(path):
                return "Git's metadata cannot be edited. Use a git command."
        # These two read everything below their path.
        return self._forbidden_read(path, searches=file.tool.name in ("grep", "glob"))

    def _forbidden_read(self, path: Path, *, searches: bool) -> str | None:
        secret = [*self.bounds.hidden, Path("/proc"), Path("/dev")]
        if is_ours := self.bounds.is_ours(path):
            # A folder that is read in place can have them inside it.
            secret = [each for each in secret if self.bounds.worktree in each.parents]
        if any(path.is_relative_to(each) or (searches and each.is_relative_to(path)) for each in secret):
            return "That path holds credentials or other sessions, which no tool may read."
        if self.settings.outside_workspace == "deny" and not is_ours:
            return "That path is outside the workspace, and the user's settings deny reading there."
        return None

    def _is_outside(self, name: str, follows: bool) -> bool:
        if name.startswith(("/dev/", "/proc/self/fd/")):
            return False
        folder, slash, last = name.rpartition("/")
        whole = follows or last in ("", ".", "..", "~")
        path = self.resolve(name) if whole else self.resolve(folder + slash or ".") / last
        private_tmp = self.bounds.level == "full" and path.is_relative_to("/tmp")
        return not (self.bounds.is_ours(path) or private_tmp)


def _without_a_level(verdict: Verdict) -> Verdict:
    """For a call that a rule asks about, which no level would change."""
    if not isinstance(verdict, Ask):
        return verdict
    return dataclasses.replace(
        verdict, offers=tuple(offer for offer in verdict.offers if offer != STOP_ASKING)
    )


def _ask_about(
    command: Command, why: str | None, offered: tuple[Grant, ...] = (), *, waivable: bool = True
) -> Ask:
    return Ask(" ".join(filter(None, (*programs.risks(command.line), why))) or None, offered, waivable)


def is_private(tool: WebFetch) -> bool:
    host = Page(tool).host
    try:
        return tool.private or not ipaddress.ip_address(host).is_global
    except ValueError:
        return tool.private or host == "localhost"


def ruled_hosts(settings: Settings) -> tuple[str, ...]:
    rules = (rule.partition(":") for rule in (*settings.rules.deny, *settings.rules.ask))
    ours = [pattern.lower() for name, _, pattern in rules if name == WebFetch.name and pattern]
    theirs = [
        rule.pattern.lower().split("://")[-1].partition("/")[0].partition(":")[0]
        for listed in settings.permissions
        for rule in listed
        if rule.action in permissions.RESTRICTING and permissions.governs(rule.tool, WebFetch.name)
    ]
    return (*ours, *theirs)
