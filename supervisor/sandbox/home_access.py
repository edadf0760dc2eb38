"""Which parts of the user's home folder a confined program may read. All the rest of it is absent."""

import contextlib
import copy
import functools
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from supervisor.sandbox import toolchains

_SYSTEM_PROGRAMS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
_PROGRAM_FOLDERS = ("bin", "sbin", "condabin", "libexec")
_SUPPORTING_FOLDERS = ("lib", "lib64", "libexec", "share", "include")
_PACKAGE_MANIFESTS = ("package.json", "pyproject.toml")
_SCRIPT_SUFFIXES = (".sh", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".jar", ".dll")
_PATH_IN_A_COMMAND = re.compile(r"""(?<=")[~/][^"\n]*(?=")|(?<=')[~/][^'\n]*(?=')|[~/][^\s"';|&<>()]*""")
_MOST_LINKS = 40


class HomeAccess:
    """Collects the paths that a sandbox may read in the home folder. It reads the disk: use a thread."""

    def __init__(self, hidden: Iterable[Path]) -> None:
        self.home = Path.home().resolve()
        self._hidden = tuple(hidden)
        self._programs: frozenset[Path] = frozenset()
        self.opened: frozenset[Path] = frozenset()
        self.links: frozenset[tuple[str, str]] = frozenset()
        """The symbolic links on the way to what is opened, each with its target."""
        self.withheld: frozenset[Path] = frozenset()
        """Files inside what is opened that can hold secrets."""

    def copy(self) -> "HomeAccess":
        return copy.copy(self)

    def grant(self, path: Path) -> None:
        """Opens a path that the user chose. Unlike `open`, it accepts a shared folder."""
        real = Path(os.path.realpath(path))
        if os.path.exists(real) and not self._is_hidden(real):
            self.links |= {link for link in _links_on_the_way(path) if self._is_at_home(Path(link[0]))}
            self.opened |= {real} if real.is_relative_to(self.home) else set()
            self.withheld -= {real}

    def open(self, path: Path) -> None:
        if not is_shared(Path(os.path.realpath(path))):
            self.grant(path)

    def open_toolchains(self, search_path: str) -> None:
        folders = [folder for folder in search_path.split(os.pathsep) if os.path.isabs(folder)]
        for folder in dict.fromkeys(folders):
            if folder not in _SYSTEM_PROGRAMS and not self._is_hidden(Path(os.path.realpath(folder))):
                self._open_program_folder(Path(folder))
        for programs, places in toolchains.DATA_FOLDERS.items():
            if any(shutil.which(name, path=os.pathsep.join(folders)) for name in programs.split()):
                for place in self.places(places):
                    self.open(place)

    def places(self, entries: str) -> list[Path]:
        names = [os.environ.get(entry[1:]) if entry[0] == "$" else entry for entry in entries.split()]
        return [self.home / name for name in names if name and os.path.exists(self.home / name)]

    def open_scripts_in(self, command: str) -> None:
        """Opens the scripts and packages that one of the user's own commands names, but not data files."""
        for name in _PATH_IN_A_COMMAND.findall(re.sub(r'"?\$(HOME\b|\{HOME\})("(?=/))?', "~", command)):
            path = self.home / name.removeprefix("~/")
            if _is_executable(path) or (path.suffix in _SCRIPT_SUFFIXES and os.path.isfile(path)):
                self.open_script(path)
            else:
                self._open_package(path)

    def open_script(self, path: Path) -> None:
        """Opens a script together with its package, or else with the scripts beside it."""
        self._open_program(path)
        real = Path(os.path.realpath(path))
        folders = [folder for folder in real.parents if self._is_at_home(folder) and not is_shared(folder)]
        packages = (folder for folder in folders if _has_any(folder, _PACKAGE_MANIFESTS))
        if package := next(packages, None):
            self._open_package(package)
        elif real.parent in folders:
            for neighbour in _entries(real.parent):
                if neighbour.suffix in _SCRIPT_SUFFIXES and os.path.isfile(neighbour):
                    self.open(neighbour)

    def _open_package(self, folder: Path) -> None:
        if _has_any(folder, _PACKAGE_MANIFESTS):
            self.open(folder)
            self._open_program(folder / ".venv/bin/python")

    def _open_program_folder(self, folder: Path) -> None:
        real = Path(os.path.realpath(folder))
        if self._is_at_home(real) and not (is_shared(real) or _is_personal(real)):
            self.open(folder)
            self._open_installation(real)
        elif self._is_at_home(folder) and not real.is_relative_to(self.home):
            self.open(folder)
        # An installation can have thousands of programs, and only a link can lead out of it.
        is_settled = not real.is_relative_to(self.home) or not self.opened.isdisjoint(real.parents)
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if not is_settled or (entry.is_symlink() and os.readlink(entry).startswith(("/", "../../"))):
                    self._open_program(Path(entry))

    def _open_program(self, path: Path) -> None:
        if path in self._programs or not _is_executable(path):
            return
        self._programs |= {path}
        real = Path(os.path.realpath(path))
        links = [Path(link) for link, _ in _links_on_the_way(path) if os.path.isfile(link)]
        if self._is_hidden(real) or not any(map(self._is_at_home, (path, real, *links))):
            return
        self.open(path)
        # A virtual environment's Python is a link, and finds its packages beside that link.
        for place in (*links, real):
            self._open_installation(place.parent)
        if interpreter := _interpreter_of(real):
            self._open_program(interpreter)

    def _open_installation(self, programs: Path) -> None:
        """Opens the libraries and other files that belong with a folder of programs."""
        if not self._is_at_home(programs) or not self.opened.isdisjoint(programs.parents):
            return
        modules = [folder for folder in (programs, *programs.parents) if folder.name == "node_modules"]
        prefix = programs.parent
        if modules:
            self.open(modules[-1])
        elif is_shared(prefix):
            return
        elif programs.name == "shims" and not _has_any(prefix, (".env",)):
            self._open_prefix(prefix)
        elif programs.name in _PROGRAM_FOLDERS and _has_any(prefix, _SUPPORTING_FOLDERS):
            if _is_personal(prefix):
                for name in (programs.name, *_SUPPORTING_FOLDERS):
                    self.open(prefix / name)
            else:
                self._open_prefix(prefix)

    def _open_prefix(self, prefix: Path) -> None:
        self.open(prefix)
        configs = (prefix / name for name in toolchains.CONFIGS_IN_A_TOOLCHAIN)
        self.withheld |= {config for config in configs if os.path.isfile(config)}

    def _is_at_home(self, path: Path) -> bool:
        return self.home in path.parents

    def _is_hidden(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._hidden))


def is_shared(folder: Path) -> bool:
    return folder in _shared_folders(Path.home())


@functools.cache
def _shared_folders(home: Path) -> frozenset[Path]:
    return frozenset(Path(os.path.realpath(home / name)) for name in (".", *toolchains.SHARED_FOLDERS))


def _entries(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return list(folder.iterdir())
    return []


def _has_any(folder: Path, names: Iterable[str]) -> bool:
    return any(os.path.exists(folder / name) for name in names)


def _is_personal(folder: Path) -> bool:
    """A project of the user's, or a folder of projects, is no toolchain even if it has programs."""
    signs = (".git", ".env", ".env.local", ".envrc")
    return _has_any(folder, signs) or any(_has_any(entry, signs) for entry in _entries(folder))


def _is_executable(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def _interpreter_of(script: Path) -> Path | None:
    with contextlib.suppress(OSError), script.open("rb") as file:
        if found := re.match(rb"#![ \t]*(/[^\s\0]+)", file.read(256)):
            return Path(os.fsdecode(found[1]))
    return None


def _links_on_the_way(path: Path) -> list[tuple[str, str]]:
    links: list[tuple[str, str]] = []
    reached = Path("/")
    ahead = list(path.parts[1:])
    while ahead and len(links) < _MOST_LINKS:
        step = Path(os.path.normpath(reached / ahead.pop(0)))
        if os.path.islink(step):
            target = os.readlink(step)
            links.append((str(step), target))
            ahead[:0] = Path(target).parts
        else:
            reached = step
    return links
