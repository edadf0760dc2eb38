"""Whether a call runs, asks or is refused. A refusal comes first, and nothing overrides it."""

import dataclasses
import functools
from collections.abc import Callable, Collection
from pathlib import Path

from msgspec.structs import replace

from protocol.added_tools import AddedTool
from protocol.approval_levels import LEVELS, Unasked
from protocol.records import Grant
from protocol.sandbox import Level
from protocol.settings import Permissions, Settings
from protocol.states import Effect
from protocol.tools.added import McpCall
from protocol.tools.file_read import FileRead
from protocol.tools.shell import Shell
from protocol.tools.tool import Tool
from supervisor.policy import permissions, programs
from supervisor.policy.grants import STOP_ASKING, call_hash, offers, paths_to_read
from supervisor.policy.rule_book import RuleBook, Ruling
from supervisor.policy.subjects import (
    EDIT,
    LOOK,
    READ,
    Added,
    File,
    Page,
    Search,
    ShellCommand,
    Subject,
    subject_of,
)
from supervisor.policy.verdicts import Allow, Ask, Deny, Verdict, strictest

_NEVER = "No approval or setting allows a write there."
_CAN_SEND = "With the network, it can send out whatever it can read."


@dataclasses.dataclass(frozen=True)
class Bounds:
    level: Level
    worktree: Path
    own: tuple[Path, ...]
    """The session's temporary folder and the project's cache."""
    hidden: tuple[Path, ...]
    home: Path = Path("/")
    subfolder: str = ""
    former_names: tuple[Path, ...] = ()
    """The worktrees that this one is a copy of. A path into one of them means this one."""

    @property
    def working_folder(self) -> Path:
        return self.worktree / self.subfolder

    def is_in_workspace(self, path: Path) -> bool:
        return any(path.is_relative_to(folder) for folder in (self.worktree, *self.own))

    def is_temporary(self, path: Path) -> bool:
        return bool(self.own) and self.own[0] in path.parents

    def is_git_metadata(self, path: Path) -> bool:
        inside = path.is_relative_to(self.worktree)
        return inside and ".git" in (part.lower() for part in path.relative_to(self.worktree).parts)


@dataclasses.dataclass(frozen=True)
class Judge:
    settings: Settings
    bounds: Bounds
    grants: Collection[Grant]
    resolve: Callable[[str], Path]
    """Resolves a path, following every link."""
    added: Collection[AddedTool] = ()
    is_shared: Callable[[Path], bool] = lambda _: False
    """Tells whether a folder, such as the home folder, is too wide to offer in a grant."""
    skills: Collection[Path] = ()
    """The folders of the skills that the model has loaded."""

    def verdict(self, tool: Tool, path: Path | None, *, routine: bool = False) -> Verdict:
        """Judges a call. The level never asks about a `routine` command: one the model did not choose."""
        if isinstance(tool, Shell) and tool.workdir:
            in_its_folder = functools.partial(_resolved_from, self.resolve(tool.workdir), self.resolve)
            return dataclasses.replace(self, resolve=in_its_folder)._verdict(tool, path, routine)
        return self._verdict(tool, path, routine)

    def _verdict(self, tool: Tool, path: Path | None, routine: bool) -> Verdict:
        subject = subject_of(tool, path, self.bounds.worktree, self.added, routine=routine)
        if reason := self._forbidden(subject):
            return Deny(reason)
        ruling = self._rules.ruling(subject, path)
        if ruling.action == "deny":
            return Deny(ruling.reason)
        # An unconfined command and an `always_ask` rule get no offer of a lasting grant.
        if isinstance(subject, ShellCommand) and self.bounds.level == "none":
            return _ask_about(subject, "Unconfined: there is no sandbox here, so it can do whatever you can.")
        if ruling.action == "always_ask" and isinstance(subject, ShellCommand):
            return _ask_about(subject, " ".join((*self._extra_access(subject), ruling.reason)))
        if ruling.action == "always_ask":
            return Ask(ruling.reason)
        if self._is_granted(tool):
            return Allow()
        return self._apply_ruling(ruling, subject, path)

    def _apply_ruling(self, ruling: Ruling, subject: Subject, path: Path | None) -> Verdict:
        """Returns the usual verdict, made stricter or milder by the user's rule."""
        if ruling.action == "ask":
            strict = dataclasses.replace(self, settings=replace(self.settings, approval_policy="always"))
            verdict = strict._usual_verdict(subject)
            only_reads = isinstance(subject, Added) and not subject.access
            if isinstance(verdict, Allow) and (only_reads or subject.tool.effect.is_harmless):
                return Ask(None, offers(subject.tool, None))
            return _without_stop_asking(verdict)
        verdict = self._usual_verdict(subject)
        if ruling.action == "unreadable" and isinstance(subject, ShellCommand):
            return strictest(
                verdict, _ask_about(subject, ruling.reason, offers(subject.tool, None), waivable=False)
            )
        # As with a lasting approval, no rule opens the network, a private address or a path outside.
        is_inside = path is None or self.bounds.is_in_workspace(path)
        if ruling.action == "allow" and isinstance(verdict, Ask) and verdict.yields_to_a_rule and is_inside:
            return Allow()
        return verdict

    def guards_reading(self, name: str) -> bool:
        """Whether one of the user's rules denies reading this file, or asks about it."""
        path = self.resolve(name)
        ruling = self._rules_on_reading.ruling(File(FileRead(name), path, self.bounds.worktree), path)
        return ruling.action in ("deny", "always_ask", "ask")

    @functools.cached_property
    def _rules(self) -> RuleBook:
        return self._rule_book(self.settings.permissions)

    @functools.cached_property
    def _rules_on_reading(self) -> RuleBook:
        return self._rule_book(permissions.governing(self.settings.permissions, FileRead.name))

    def _rule_book(self, lists: Permissions) -> RuleBook:
        matcher = permissions.Matcher(lists, self.bounds.worktree, self.bounds.own, self.resolve)
        return RuleBook(self.settings.rules, matcher, self.added)

    def _forbidden(self, subject: Subject) -> str | None:
        """Returns the reason if the call is one that no rule, level or approval can allow."""
        match subject:
            case ShellCommand():
                return self._forbidden_command(subject)
            case File():
                return self._forbidden_path(subject)
            case Page(host=""):
                return "That is not a plain http or https URL."
        return None

    def _usual_verdict(self, subject: Subject) -> Verdict:
        """Judges by the approval level and by what the user has allowed."""
        match subject:
            case ShellCommand():
                return self._by_command(subject)
            case File():
                return self._by_path(subject)
            case Page():
                return self._by_host(subject)
            case Search():
                return self._by_query(subject)
            case Added():
                return self._by_name(subject)

    def _allow_rules(self) -> list[str]:
        return [*self.settings.rules.allow, *(grant.rule for grant in self.grants if grant.rule)]

    def _is_granted(self, tool: Tool) -> bool:
        return any(grant.call == call_hash(tool) for grant in self.grants)

    def _runs_unasked(self, kind: Unasked) -> bool:
        return kind in LEVELS[self.settings.approval_policy].unasked

    def _may_read(self, path: Path) -> bool:
        opened = [*self.skills, *map(self.resolve, paths_to_read(self._allow_rules()))]
        return self.bounds.is_in_workspace(path) or any(map(path.is_relative_to, opened))

    def _reads_to_ask(self, command: ShellCommand) -> list[Path]:
        return [path for path in map(self.resolve, command.tool.reads) if not self._may_read(path)]

    def _asks_for_the_network(self, command: ShellCommand) -> bool:
        return command.tool.network and not command.is_covered_by(self._allow_rules(), "network")

    def _extra_access(self, command: ShellCommand) -> list[str]:
        """Describes the access beyond the usual sandbox that the command wants and has not been granted."""
        extras = [f"It can read {path}." for path in self._reads_to_ask(command)]
        if self._asks_for_the_network(command):
            extras.append(_CAN_SEND)
        return extras

    def _by_command(self, command: ShellCommand) -> Verdict:
        if extras := self._extra_access(command):
            reads = self._reads_to_ask(command)
            similar = None
            if not reads:
                similar = command.similar()
            elif len(extras) == 1:
                similar = self._rule_to_read(reads[0])
            return _ask_about(command, " ".join(extras), offers(command.tool, similar), waivable=False)
        inspects = command.line.is_single and programs.only_inspects(command.line.commands[0])
        if (
            self._runs_unasked("commands")
            or (inspects and self._runs_unasked("inspections"))
            or (command.only_looks and LOOK in self._allow_rules())
            or command.is_routine
            or command.tool.network
            or command.is_covered_by(self._allow_rules(), "shell")
        ):
            return Allow()
        return _ask_about(command, None, (*offers(command.tool, command.similar()), STOP_ASKING))

    def _by_path(self, file: File) -> Verdict:
        if file.path and self.bounds.is_temporary(file.path):
            return Allow()
        if file.tool.effect is Effect.WRITE:
            by_level = not file.tool.asks_by_default or self.settings.approval_policy == "commands-only"
            own_rules = (
                rule for rule in self._allow_rules() if rule.partition(":")[0] in (file.tool.name, EDIT)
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

    def _by_name(self, added: Added) -> Verdict:
        if not added.access or any(map(added.is_named_by, self._allow_rules())):
            return Allow()
        offered = offers(added.tool, added.tool.tool)
        if isinstance(added.tool, McpCall):
            risk = "Undo cannot reverse what an MCP server does outside the worktree."
            return Ask(risk, offered, waivable=False, by_rule=True)
        if "network" in added.access:
            return Ask(_CAN_SEND, offered, waivable=False, by_rule=True)
        return Allow() if self._runs_unasked("commands") else Ask(None, (*offered, STOP_ASKING))

    def _by_host(self, page: Page) -> Verdict:
        exact = f"{page.tool.name}:{page.host}"
        if page.is_private and exact in self.settings.rules.allow:
            return Allow()
        if page.is_private:
            return Ask(
                "It is on this machine or its private network.", offers(page.tool, None), waivable=False
            )
        if any(map(page.touches, self._allow_rules())):
            return Allow()
        return Ask("A URL can leak whatever the model has read.", offers(page.tool, exact))

    def _by_query(self, search: Search) -> Verdict:
        if any(map(search.touches, self._allow_rules())):
            return Allow()
        risk = f"It goes to {self.settings.search_address}. A query can leak whatever the model has read."
        return Ask(risk, offers(search.tool, search.tool.name))

    def _forbidden_command(self, command: ShellCommand) -> str | None:
        for name, follows in programs.visible_writes(command.line):
            if self._is_outside(name, follows):
                return f"The command writes to {name}, outside the workspace. {_NEVER} Use $TMPDIR."
        reasons = (self._forbidden_read(self.resolve(name), searches=False) for name in command.tool.reads)
        return next(filter(None, reasons), None)

    def _forbidden_path(self, file: File) -> str | None:
        path = file.path
        if path is None:
            return None
        if file.tool.effect is Effect.WRITE:
            if not (path.is_relative_to(self.bounds.worktree) or self.bounds.is_temporary(path)):
                return f"That path is outside the workspace. {_NEVER} For a temporary file, use $TMPDIR."
            if self.bounds.is_git_metadata(path):
                return "Git's metadata cannot be edited. Use a git command."
        return self._forbidden_read(path, searches=file.tool.searches)

    def _forbidden_read(self, path: Path, *, searches: bool) -> str | None:
        if any(map(path.is_relative_to, self.skills)):
            return None
        secret = [*self.bounds.hidden, Path("/proc"), Path("/dev")]
        in_workspace = self.bounds.is_in_workspace(path)
        if in_workspace:
            # A folder that is read in place can have hidden paths inside it.
            secret = [place for place in secret if self.bounds.worktree in place.parents]
        if any(path.is_relative_to(place) or (searches and place.is_relative_to(path)) for place in secret):
            return "That path holds credentials or other sessions, which no tool may read."
        if self.settings.outside_workspace == "deny" and not in_workspace:
            return "That path is outside the workspace, and the user's settings deny reading there."
        return None

    def _is_outside(self, name: str, follows: bool) -> bool:
        if name.startswith(("/dev/", "/proc/self/fd/")):
            return False
        folder, slash, last = name.rpartition("/")
        whole = follows or last in ("", ".", "..", "~")
        path = self.resolve(name) if whole else self.resolve(folder + slash or ".") / last
        private_tmp = self.bounds.level == "full" and path.is_relative_to("/tmp")
        return not (self.bounds.is_in_workspace(path) or private_tmp)


def _resolved_from(folder: Path, resolve: Callable[[str], Path], name: str) -> Path:
    return resolve(name if name.startswith("~") else str(folder / name))


def _without_stop_asking(verdict: Verdict) -> Verdict:
    """Drops the offer to change the approval level, which would not silence a rule that asks."""
    if not isinstance(verdict, Ask):
        return verdict
    return dataclasses.replace(
        verdict, offers=tuple(offer for offer in verdict.offers if offer != STOP_ASKING)
    )


def _ask_about(
    command: ShellCommand, why: str | None, offered: tuple[Grant, ...] = (), *, waivable: bool = True
) -> Ask:
    risk = " ".join(filter(None, (*programs.risks(command.line), why)))
    return Ask(risk or None, offered, waivable)
