"""The user's Git settings, for a confined Git that cannot read their home folder."""

import dataclasses
import os
import re
from collections.abc import Iterator
from pathlib import Path

from supervisor.base.secret_values import secrets_in
from supervisor.git.worktree import Worktree

_LEFT_OUT = re.compile(
    r"(credential|sendemail|include|includeif)\..*|http\..*(extraheader|cookiefile|sslkey)"
)
_NAMES_A_FILE = re.compile(
    r"core\.(excludesfile|attributesfile|hookspath)|commit\.template|init\.templatedir"
    r"|gpg\.ssh\.allowedsignersfile|blame\.ignorerevsfile|http\.(.*\.)?sslca(info|path)"
)
_NAMES_A_COMMAND = re.compile(
    r"(filter|gpg|diff|merge|hook)\..*(clean|smudge|process|program|textconv|driver|command)"
)
_NOT_FOR_A_VIEW = re.compile(
    r"(include|includeif)\..*|core\.(worktree|bare)|extensions\.(worktreeconfig|refstorage|relativeworktrees)"
)
_MAY_RUN_A_PROGRAM = re.compile(r"core\.hookspath|hook\..*|filter\.(?!lfs\.).*", re.DOTALL)
_INCLUDE = re.compile(r"(include|includeif\..*)\.path")
_FILTER = re.compile(r"filter\.(.+)\.(clean|smudge|process)")
_IN_EVERY_VIEW = {
    "core.bare": "false",
    "core.fsmonitor": "false",
    "core.splitindex": "false",
    "core.untrackedcache": "false",
    "gc.auto": "0",
    "gc.packrefs": "false",
    "maintenance.auto": "false",
    # No signing key is readable in a view. The supervisor signs each commit when it takes it over.
    "commit.gpgsign": "false",
    "tag.gpgsign": "false",
}


@dataclasses.dataclass
class UserConfig:
    text: bytes = b""
    """The global settings without credentials, with every include resolved."""
    files: list[Path] = dataclasses.field(default_factory=list)
    commands: list[str] = dataclasses.field(default_factory=list)
    includes: list[str] = dataclasses.field(default_factory=list)
    """The paths of included config files, as they are written."""
    hook_folders: list[Path] = dataclasses.field(default_factory=list)
    local_text: bytes = b""
    """The repository's own settings, with every include resolved."""
    filters: dict[str, set[str]] = dataclasses.field(default_factory=dict)
    """For each filter, which of `clean`, `smudge` and `process` it has."""
    is_partial_clone: bool = False
    runs_programs: bool = False
    """Whether a commit would run a hook, or a filter other than that of Git LFS."""
    may_sign: bool = False
    """False only if commits are certainly not signed. `history.signs` lets Git read the value."""

    @property
    def has_other_filters(self) -> bool:
        """Whether a filter other than Git LFS is configured."""
        return bool(self.filters.keys() - {"lfs"})

    def for_a_view(self, *, durable: bool, with_global: bool) -> bytes:
        """Returns a view's config. Every filter is made required, or Git would ignore its failure."""
        own = _IN_EVERY_VIEW | {"core.fsync": "committed" if durable else "none"}
        for name, commands in self.filters.items():
            own[f"filter.{name}.required"] = "true"
            if "process" not in commands:
                own |= {f"filter.{name}.{missing}": "cat" for missing in {"clean", "smudge"} - commands}
        overrides = "".join(_as_text(key, value) for key, value in sorted(own.items()))
        return (self.text if with_global else b"") + self.local_text + os.fsencode(overrides)


async def read(worktree: Worktree) -> UserConfig:
    listing = await worktree.admin_git.attempt("config", "--list", "-z", "--show-scope", "--show-origin")
    fields = [os.fsdecode(field) for field in listing.output.split(b"\0")[:-1]]
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git"
    found = UserConfig(
        files=[usual / "ignore", usual / "attributes"], hook_folders=[worktree.common_dir / "hooks"]
    )
    found.runs_programs = any(hook.suffix != ".sample" for hook in worktree.common_dir.glob("hooks/*"))
    for scope, origin, entry in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        key, has_value, value = entry.partition("\n")
        if scope == "global" and not (_LEFT_OUT.fullmatch(key) or secrets_in(f"{key}={value}")):
            found.text += os.fsencode(_as_text(key, value if has_value else "true"))
        if scope in ("local", "worktree") and not _NOT_FOR_A_VIEW.fullmatch(key):
            found.local_text += os.fsencode(_as_text(key, value if has_value else "true"))
        found.runs_programs |= scope != "command" and bool(_MAY_RUN_A_PROGRAM.fullmatch(key))
        if key == "commit.gpgsign":
            found.may_sign = value != "false"
        named = _FILTER.fullmatch(key)
        if named and value:
            found.filters.setdefault(named[1], set()).add(named[2])
        found.is_partial_clone |= key == "extensions.partialclone" or key.endswith(".promisor")
        if scope in ("local", "worktree"):
            found.files += _full_path(origin.removeprefix("file:"))  # The repository may include a file.
        if scope != "command" and _NAMES_A_FILE.fullmatch(key):
            found.files += _full_path(value)
            if key == "core.hookspath":
                found.hook_folders += _full_path(value)
        if _NAMES_A_COMMAND.fullmatch(key):
            found.commands.append(value)
        if _INCLUDE.fullmatch(key):
            found.includes.append(value)
    return found


def _full_path(name: str) -> Iterator[Path]:
    """Yields the path unless it is relative. That would be in the worktree, where the model makes links."""
    if name.startswith(("/", "~")):
        yield Path(os.path.expanduser(name))


def _as_text(key: str, value: str) -> str:
    section, _, rest = key.partition(".")
    subsection, has_subsection, name = rest.rpartition(".")
    heading = f"{section} {_quoted(subsection)}" if has_subsection else section
    return f"[{heading}]\n\t{name} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"{}"'.format(text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n"))
