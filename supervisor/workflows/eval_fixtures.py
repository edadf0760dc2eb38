"""Reading a fixture, and making the copy that it is run in."""

import os
import secrets
import shutil
from pathlib import Path, PurePath
from typing import Literal

import msgspec
import trio
from msgspec.structs import replace

from protocol.errors import Code, Refusal
from protocol.frames import MIB
from protocol.home import Home
from supervisor.base.layout import slug
from supervisor.base.storage import make_folder, writing_to
from supervisor.config.files import mistake, read_json
from supervisor.git.program import Git
from supervisor.processes.children import Children
from supervisor.workflows.built_in_evals import BUILT_IN

MAX_BYTES = 200 * MIB
_REQUIRED_FIELDS = {
    "fileContains": ("path", "needle"),
    "toolUsed": ("name",),
    "assistantMentions": ("needle",),
}


class Check(msgspec.Struct, frozen=True, omit_defaults=True):
    type: Literal["testsPass", "gitClean", "fileContains", "toolUsed", "assistantMentions"]
    path: str = ""
    needle: str = ""
    name: str = ""

    def __post_init__(self) -> None:
        if missing := [field for field in _REQUIRED_FIELDS.get(self.type, ()) if not getattr(self, field)]:
            raise ValueError(f"A {self.type} check needs `{missing[0]}`")
        _require_inside(self.path)


class Fixture(msgspec.Struct, frozen=True, rename="camel"):
    id: str
    prompt: str
    checks: tuple[Check, ...]
    workspace: str | None = None
    files: dict[str, str] = {}
    test_command: str | None = None

    def __post_init__(self) -> None:
        if not (self.prompt.strip() and self.checks):
            raise ValueError("A fixture needs a prompt and a check")
        for name in self.files:
            _require_inside(name)


def _require_inside(path: str) -> None:
    if PurePath(path).is_absolute() or {"..", ".git"} & set(PurePath(path).parts) or "\0" in path:
        raise ValueError(f"The path {path!r} must be relative, without `..` or `.git`")


def load(name: str) -> Fixture:
    """Loads a fixture by its id or its file's absolute path. Its workspace path is made absolute."""
    if name.lower() in BUILT_IN:
        return msgspec.convert(BUILT_IN[name.lower()], Fixture)
    if not os.path.isfile(name):
        raise Refusal(
            Code.BAD_REQUEST, f"There is no fixture {name}. Give a file, or one of {', '.join(BUILT_IN)}."
        )
    file = read_json(Path(name).resolve())
    fixture = file.convert(Fixture)
    if fixture.workspace is None:
        return fixture
    folder = file.path.parent / fixture.workspace
    is_plain = (
        not PurePath(fixture.workspace).is_absolute()
        and ".." not in folder.parts
        and folder.resolve() == folder
    )
    if not (is_plain and folder.is_dir()):
        raise mistake(file.place("workspace"), "it must be a folder beside or below the fixture, and no link")
    return replace(fixture, workspace=str(folder))


def _copy(fixture: Fixture, copy: Path) -> None:
    make_folder(copy)
    if fixture.workspace:
        inside = [path for path in Path(fixture.workspace).rglob("*") if ".git" not in path.parts]
        for path in inside:
            if path.is_symlink() or not (path.is_file() or path.is_dir()):
                raise Refusal(
                    Code.BAD_CONFIG, f"{path} is a link or a special file, which a fixture may not hold."
                )
        if sum(path.stat().st_size for path in inside) > MAX_BYTES:
            raise Refusal(Code.TOO_LARGE, f"A fixture may have {MAX_BYTES // MIB} MiB.")
        shutil.copytree(
            fixture.workspace, copy, symlinks=True, ignore=shutil.ignore_patterns(".git"), dirs_exist_ok=True
        )
    for name, content in fixture.files.items():
        make_folder((copy / name).parent)
        (copy / name).write_text(content, "utf-8")


async def make_repository(home: Home, children: Children, fixture: Fixture) -> Path:
    copy = home.data / "evals" / f"{slug(fixture.id)}-{secrets.token_hex(3)}"
    with writing_to(copy):
        await trio.to_thread.run_sync(_copy, fixture, copy)
    git = Git(children, "-C", str(copy))
    await git.output("init", "-q", "--template=", "-b", "main")
    config = {
        "user.name": "TinyHarness",
        "user.email": "eval@tinyharness.invalid",
        "commit.gpgSign": "false",
        "core.hooksPath": os.devnull,
    }
    for setting in config.items():
        await git.output("config", *setting)
    await git.output("add", "-A")
    await git.output("commit", "-q", "--allow-empty", "-m", f"Begin {slug(fixture.id)}")
    return copy
