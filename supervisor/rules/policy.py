"""Whether a call runs, asks or is refused. A refusal comes first, and nothing overrides it."""

import dataclasses
import fnmatch
import functools
import hashlib
import ipaddress
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from protocol.records import Grant, Manner, ServerTool
from protocol.sandbox import Level
from protocol.settings import Settings
from protocol.tools import ApplyPatch, BatchEdit, Effect, ServerCall, Shell, Tool, WebFetch
from supervisor.rules import permissions, programs, shell
from supervisor.rules.messages import one_line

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

    def is_ours(self, path: Path) -> bool:
        return any(path.is_relative_to(folder) for folder in (self.worktree, *self.own))

    def is_git_metadata(self, path: Path) -> bool:
        inside = path.is_relative_to(self.worktree)
        return inside and ".git" in (part.lower() for part in path.relative_to(self.worktree).parts)


def input_hash(tool: Tool, path: Path | None, present: str | None) -> str:
    """What an approval is bound to: the effective input, where it leads, and what a write would replace."""
    canonical = msgspec.json.encode([tool.name, tool, bytes(path or Path()), present], order="sorted")
    return hashlib.sha256(canonical).hexdigest()


def call_hash(tool: Tool) -> str:
    return input_hash(tool, None, None)


@dataclasses.dataclass(frozen=True)
class Judge:
    settings: Settings
    bounds: Bounds
    grants: Collection[Grant]
    resolve: Callable[[str], Path]
    """Where a path leads, with every link followed."""
    served: Collection[ServerTool] = ()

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
        if call.hides_something(tool) and not any(grant.call == call_hash(tool) for grant in self.grants):
            return strictest(
                own, Ask("Your rules cannot be checked against it.", _offers(tool, None), waivable=False)
            )
        if rule and rule.action == "allow":
            return Allow() if isinstance(own, Ask) and self._may_be_allowed(tool, path, own) else own
        if rule and isinstance(own, Allow):
            wary = dataclasses.replace(self, settings=replace(self.settings, approval_policy="always"))
            is_granted = tool.effect is not Effect.READ or any(g.call == call_hash(tool) for g in self.grants)
            return wary._own_verdict(tool, path, routine) if is_granted else Ask(None, _offers(tool, None))
        return own

    def _may_be_allowed(self, tool: Tool, path: Path | None, ask: Ask) -> bool:
        """As far as a lasting approval could go: never the network, a private address or a read outside."""
        is_inside = path is None or self.bounds.is_ours(path)
        return bool(ask.offers) and is_inside and (ask.waivable or isinstance(tool, ServerCall))

    def _own_verdict(self, tool: Tool, path: Path | None, routine: bool) -> Verdict:
        if isinstance(tool, ServerCall):
            return self._by_name(tool)
        if isinstance(tool, WebFetch):
            return self._by_host(_Page(tool))
        subject = (
            _Command(tool, routine) if isinstance(tool, Shell) else _File(tool, path, self.bounds.worktree)
        )
        rules = self.settings.rules
        reason = (
            self._forbidden_command(subject)
            if isinstance(subject, _Command)
            else self._forbidden_path(subject)
        )
        if reason:
            return Deny(reason)
        if rule := next(filter(subject.touches, rules.deny), None):
            return Deny(f"The user's settings deny this, by the rule {rule!r}.")
        # What no lasting answer may cover gets no offer of one.
        if isinstance(subject, _Command):
            if self.bounds.level == "none":
                return subject.ask("Unconfined: there is no sandbox here, so it can do whatever you can.")
            if subject.tool.network and not subject.is_covered_by(rules.allow, "network"):
                return subject.ask("With the network, it can send out whatever it can read.")
        if rule := next(filter(subject.touches, rules.ask), None):
            return subject.ask(f"Your rule {rule!r} asks about it.")
        if any(grant.call == call_hash(tool) for grant in self.grants):
            return Allow()
        return self._by_command(subject) if isinstance(subject, _Command) else self._by_path(subject)

    def _allowing(self) -> list[str]:
        return [*self.settings.rules.allow, *(grant.rule for grant in self.grants if grant.rule)]

    def _by_command(self, command: "_Command") -> Verdict:
        rules, policy = self.settings.rules, self.settings.approval_policy
        offers = _offers(command.tool, command.similar())
        if not command.line.understood and any(r.startswith("shell") for r in (*rules.deny, *rules.ask)):
            return command.ask("Your rules cannot be checked against it.", offers[:1], waivable=False)
        inspects = (
            policy == "dangerous-only"
            and command.line.is_single
            and programs.only_inspects(command.line.commands[0])
        )
        if (
            policy == "never"
            or command.is_routine
            or inspects
            or command.tool.network
            or command.is_covered_by(self._allowing(), "shell")
        ):
            return Allow()
        return command.ask(None, offers)

    def _by_path(self, file: "_File") -> Verdict:
        if file.tool.effect is Effect.WRITE:
            is_unasked = self.settings.approval_policy == "never" and not isinstance(file.tool, BatchEdit)
            own_rules = (rule for rule in self._allowing() if rule.partition(":")[0] == file.tool.name)
            allowed = is_unasked or any(map(file.touches, own_rules))
            return Allow() if allowed else Ask(None, _offers(file.tool, file.tool.name))
        if file.path is None or self.bounds.is_ours(file.path) or self.settings.outside_workspace == "allow":
            return Allow()
        if any(":/" in rule and file.touches(rule) for rule in self.settings.rules.allow):
            return Allow()
        return Ask("Reads outside the workspace.", _offers(file.tool, None))

    def _by_name(self, call: ServerCall) -> Verdict:
        rules, touches = self.settings.rules, functools.partial(fnmatch.fnmatchcase, call.tool)

        def first(some: Iterable[str]) -> str | None:
            return next(filter(touches, some), None)

        if rule := first(rules.deny):
            return Deny(f"The user's settings deny this, by the rule {rule!r}.")
        if rule := first(rules.ask):
            return Ask(f"Your rule {rule!r} asks about it.")
        if first(self._allowing()) or any(grant.call == call_hash(call) for grant in self.grants):
            return Allow()
        exact = Grant("call", f"this exact call of {call.tool}", call=call_hash(call))
        offers = exact, Grant("similar", f"every {call.tool}", rule=call.tool)
        return Ask(
            "Undo cannot reverse what an MCP server does outside the worktree.", offers, waivable=False
        )

    def _by_host(self, page: "_Page") -> Verdict:
        rules, exact = self.settings.rules, f"{page.tool.name}:{page.host}"
        if not page.host:
            return Deny("That is not a plain http or https URL.")
        if rule := next(filter(page.touches, rules.deny), None):
            return Deny(f"The user's settings deny this, by the rule {rule!r}.")
        if rule := next(filter(page.touches, rules.ask), None):
            return Ask(f"Your rule {rule!r} asks about it.")
        if any(grant.call == call_hash(page.tool) for grant in self.grants):
            return Allow()
        if is_private(page.tool):
            risk = "It is on this machine or its private network."
            return Allow() if exact in rules.allow else Ask(risk, _offers(page.tool, None), waivable=False)
        if any(map(page.touches, self._allowing())):
            return Allow()
        return Ask("A URL can leak whatever the model has read.", _offers(page.tool, exact))

    def _forbidden_command(self, command: "_Command") -> str | None:
        for name, follows in programs.visible_writes(command.line):
            if self._is_outside(name, follows):
                return f"The command writes to {name}, outside the workspace. {_NEVER} Use $TMPDIR."
        return None

    def _forbidden_path(self, file: "_File") -> str | None:
        if (path := file.path) is None:
            return None
        if file.tool.effect is Effect.WRITE:
            if not path.is_relative_to(self.bounds.worktree):
                return f"That path is outside the workspace. {_NEVER}"
            if self.bounds.is_git_metadata(path):
                return "Git's metadata cannot be changed. The turn is committed for you."
        secret = [*self.bounds.hidden, Path("/proc"), Path("/dev")]
        if is_ours := self.bounds.is_ours(path):
            # A folder that is read in place can have them inside it.
            secret = [each for each in secret if self.bounds.worktree in each.parents]
        searches = file.tool.name in ("grep", "glob")  # They read everything below their path.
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


def _offers(tool: Tool, similar: str | None) -> tuple[Grant, ...]:
    subject = next((getattr(tool, name) for name in ("command", "url", "path") if hasattr(tool, name)), "")
    exact = Grant("call", f"this exact call: {tool.name} {one_line(subject, 80)}", call=call_hash(tool))
    if similar is None:
        return (exact,)
    name, _, prefix = similar.partition(":")
    label = {"shell": f"commands that begin with `{prefix}`", "web_fetch": f"pages of {prefix}"}
    return exact, Grant("similar", label.get(name, f"every {name}"), rule=similar)


def is_private(tool: WebFetch) -> bool:
    host = _Page(tool).host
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


class _Page:
    def __init__(self, tool: WebFetch) -> None:
        self.tool = tool
        try:
            parts = urlsplit(tool.url)
            # Nothing on which two parsers could disagree about the host, and no wildcard for a grant.
            is_plain = parts.scheme in ("http", "https") and not set(parts.netloc) & set("@\\%* ")
            self.host = (parts.hostname or "").rstrip(".") if is_plain and tool.url.isprintable() else ""
        except ValueError:
            self.host = ""

    def touches(self, rule: str) -> bool:
        name, _, pattern = rule.partition(":")
        return name == self.tool.name and fnmatch.fnmatchcase(self.host, pattern.lower() or "*")


@dataclasses.dataclass
class _File:
    tool: Tool
    path: Path | None
    worktree: Path

    def touches(self, rule: str) -> bool:
        name, _, pattern = rule.partition(":")
        # What is kept from the two plain tools must not be open to the two that stand in for them.
        stands_in = isinstance(self.tool, ApplyPatch | BatchEdit) and name in ("file_write", "file_edit")
        is_named = stands_in or name == self.tool.name
        if not is_named or not pattern or self.path is None:
            return is_named
        inside = self.path.is_relative_to(self.worktree)
        return fnmatch.fnmatchcase(
            str(self.path.relative_to(self.worktree) if inside else self.path), pattern
        )

    def ask(self, why: str) -> Ask:
        return Ask(why)


class _Command:
    def __init__(self, tool: Shell, is_routine: bool) -> None:
        self.tool = tool
        self.is_routine = is_routine
        self.line = shell.parse(tool.command)

    def touches(self, rule: str) -> bool:
        """For deny and ask: any one part is enough, by whatever path its program is named."""
        name, _, prefix = rule.partition(":")
        if name != "shell" and not (name == "network" and self.tool.network):
            return False
        spellings = (
            each for words in self.line.commands for each in (words, (shell.program(words), *words[1:]))
        )
        return not prefix or any(programs.begins_with(words, prefix) for words in spellings)

    def is_covered_by(self, rules: Collection[str], name: str) -> bool:
        """For allow: every part must be understood, and be named by a rule or only inspect."""
        prefixes = [rule.partition(":")[2] for rule in rules if rule.partition(":")[0] == name]
        if "" in prefixes or not prefixes:
            return bool(prefixes)
        named = [
            any(programs.begins_with(words, prefix) for prefix in prefixes) for words in self.line.commands
        ]
        rest = (words for words, is_named in zip(self.line.commands, named, strict=True) if not is_named)
        return self._is_plain() and any(named) and all(map(programs.only_inspects, rest))

    def similar(self) -> str | None:
        acting = [
            words for words in self.line.commands if not programs.only_inspects(words)
        ] or self.line.commands[:1]
        prefixes = {programs.prefix_of(words) for words in acting}
        return (
            f"shell:{prefixes.pop()}"
            if self._is_plain() and len(prefixes) == 1 and None not in prefixes
            else None
        )

    def _is_plain(self) -> bool:
        return self.line.understood and set(self.line.redirected_to) <= {"/dev/null"}

    def ask(self, why: str | None, offers: tuple[Grant, ...] = (), *, waivable: bool = True) -> Ask:
        return Ask(" ".join(filter(None, (*programs.risks(self.line), why))) or None, offers, waivable)
