"""A profile's files in memory, from a folder or an archive."""

import gzip
import io
import json
import os
import re
import tarfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from protocol.errors import Code, Refusal
from protocol.frames import MIB
from protocol.text import decode
from supervisor.base.storage import make_folder, writing_to
from supervisor.config.files import FILE_LIMIT, parse_json, save, text_from

FORMAT = 1
MANIFEST = "profile.json"
CONFIG = "config.json"
LEFT_OUT = "leftOut"
TOTAL_LIMIT = 32 * MIB
FILES_LIMIT = 2000
PARTS = (
    CONFIG,
    "AGENTS.md",
    "notes.md",
    "notes",
    "prompts",
    "commands",
    "command",
    "agents",
    "agent",
    "skills",
    "tools",
)
_SEGMENT = r"[^./\\\x00-\x1f][^/\\\x00-\x1f]{0,150}"
_NAME = re.compile(
    rf"config\.json|(AGENTS|notes)\.md|(?!.*/__pycache__/)(skills|tools)(/{_SEGMENT}){{1,12}}|(notes|prompts|commands?|agents?)(/{_SEGMENT}){{1,6}}(?<=\.(?i:md))"
)

Bundle = dict[str, tuple[bytes, bool]]
"""A profile's files by relative path: each one's content, and whether it is executable."""


def _refusal(source: Path, problem: str, code: Code = Code.BAD_REQUEST) -> Refusal:
    return Refusal(code, f"{source}: {problem}. Nothing was changed.")


def _too_large(source: Path, cause: str) -> Refusal:
    limits = f"{FILES_LIMIT} files of {FILE_LIMIT // MIB} MiB, and {TOTAL_LIMIT // MIB} MiB in all"
    return _refusal(source, f"with {cause}, it is over the limit of {limits}", Code.TOO_LARGE)


def _check_size(source: Path, bundle: Bundle, name: str, size: int) -> None:
    total = size + sum(len(content) for content, _ in bundle.values())
    if size > FILE_LIMIT or len(bundle) >= FILES_LIMIT or total > TOTAL_LIMIT:
        raise _too_large(source, name)


def from_folder(folder: Path, *, follows_links: bool) -> Bundle:
    """Reads a profile's folder, leaving out hidden files, keys and other profiles."""
    bundle: Bundle = {}
    for top in (folder / name for name in PARTS):
        below = (
            Path(parent, name)
            for parent, _, names in os.walk(top, followlinks=follows_links)
            for name in names
        )
        for file in (top, *below):
            name = file.relative_to(folder).as_posix()
            if not (_NAME.fullmatch(name) and file.is_file()):
                continue
            if not (follows_links or file.resolve().is_relative_to(folder.resolve())):
                raise _refusal(folder, f"{name} is a link to something outside it")
            _check_size(folder, bundle, name, file.stat().st_size)
            bundle[name] = file.read_bytes(), bool(file.stat().st_mode & 0o100)
    return dict(sorted(bundle.items()))


def packed(bundle: Bundle, manifest: dict[str, Any]) -> bytes:
    """Packs the files as a .tar.gz. The same files always give the same bytes."""
    whole = bundle | {MANIFEST: (json.dumps({"version": FORMAT, **manifest}, indent=2).encode(), False)}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, (content, is_executable) in sorted(whole.items()):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            member.mode = 0o755 if is_executable else 0o644
            archive.addfile(member, io.BytesIO(content))
    return gzip.compress(buffer.getvalue(), mtime=0)


def unpacked(file: Path) -> Bundle:
    return _with_manifest(file)[0]


def is_an_export(file: Path) -> bool:
    """Tells an export from a backup, which has the same format but may hold the only copy of a secret."""
    try:
        return LEFT_OUT in _with_manifest(file)[1]
    except Refusal:
        return False


def _with_manifest(file: Path) -> tuple[Bundle, dict[str, Any]]:
    bundle: Bundle = {}
    files = set[str]()
    folders = set[str]()
    try:
        with gzip.open(file) as stream:
            content = stream.read(2 * TOTAL_LIMIT + 1)
        if len(content) > 2 * TOTAL_LIMIT:  # Twice, for tar's headers and padding.
            raise _too_large(file, "its unpacked size")
        with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
            for member in archive:
                name = member.name.removeprefix("./")
                if member.isdir() and not (name.startswith("/") or ".." in name.split("/")):
                    continue
                if not (member.isreg() and (name == MANIFEST or _NAME.fullmatch(name))):
                    raise _refusal(file, f"{name[:100]!r} is not a plain file that a profile can hold")
                folded = name.casefold()  # Some file systems ignore case.
                parents = {str(parent) for parent in Path(folded).parents}
                if folded in files | folders or parents & files:
                    raise _refusal(file, f"it has {name!r} twice, or as both a file and a folder")
                files.add(folded)
                folders |= parents
                _check_size(file, bundle, name, member.size)
                bundle[name] = (archive.extractfile(member) or io.BytesIO()).read(), bool(member.mode & 0o100)
    except (OSError, EOFError, zlib.error, tarfile.TarError, ValueError, RecursionError) as error:
        raise _refusal(file, f"it cannot be read as a .tar.gz ({error})") from None
    manifest = parse_json(file / MANIFEST, text_of(file, bundle, MANIFEST)).values
    if (version := manifest.get("version")) != FORMAT:
        raise _refusal(
            file, f"this TinyHarness reads profiles of version {FORMAT}, and its {MANIFEST} says {version!r}"
        )
    del bundle[MANIFEST]
    return bundle, manifest


def text_of(source: Path, bundle: Bundle, name: str) -> str:
    return text_from(source / name, bundle.get(name, (b"", False))[0])


def is_binary(content: bytes) -> bool:
    """Looks at the whole file, since a script can have an archive at its end."""
    return b"\0" in content and "\0" in decode(content).stored


def is_code(path: str) -> bool:
    """Whether the file belongs to a tool, or is one of a skill's scripts or data."""
    return path.startswith("tools/") or (path.startswith("skills/") and not path.lower().endswith(".md"))


def rewritten(content: bytes, change: Callable[[str], str]) -> bytes:
    """Applies `change` to a file's text in its own encoding. All other bytes stay."""
    decoded = decode(content)
    if decoded.encoding.startswith(("utf-16", "utf-32")):
        changed = change(decoded.stored)
        return content if changed == decoded.stored else decoded.encode(changed)
    # In every other encoding, ASCII is itself, so no guess is needed to find a key or a path.
    return change(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def write(bundle: Bundle, folder: Path) -> None:
    with writing_to(folder):
        make_folder(folder)
        for path, (content, is_executable) in bundle.items():
            file = folder / path
            save(file, content)
            file.chmod(0o700 if is_executable else 0o600)
