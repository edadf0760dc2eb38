"""A diff that names every changed file, even where it is too large to show them all."""

import re

from protocol.paths import printable
from supervisor.git.program import Git

NOT_SHOWN = "The diff is too large to show this file."
_CUT = "\n[The rest is not shown.]"
_COMPARE = ("diff-tree", "-r", "-M", "--no-ext-diff", "--no-textconv")


async def diff_naming_every_file(git: Git, old: str, new: str, limit: int) -> str:
    if old == new:
        return ""
    patch = await git.patch(*_COMPARE, "-p", old, new, limit=limit)
    if not patch.endswith(_CUT):
        return patch
    shown = len(set(re.findall(r"(?m)^diff --git .*", patch)))  # A change of type repeats its header.
    # Without -z, Git quotes a name as it does in a patch.
    rows = (await git.text(*_COMPARE, "--name-status", old, new)).split("\n")
    names = (row.split("\t")[1:] for row in rows[shown:])
    return "\n".join([patch, *(_placeholder(paths[0], paths[-1]) for paths in names)])


def _placeholder(old: str, new: str) -> str:
    return f"diff --git {_prefixed('a/', old)} {_prefixed('b/', new)}\n{NOT_SHOWN}"


def with_remaining_names(diff: str, paths: list[bytes]) -> str:
    """Adds the names of the files that were cut from a diff. `paths` are all of its files, in order."""
    if not diff.endswith(_CUT):
        return diff
    shown = len(re.findall(r"(?m)^diff --git ", diff))
    names = (printable(path) for path in paths[shown:])
    return "\n".join([diff.removesuffix(_CUT), *(_placeholder(name, name) for name in names)])


def _prefixed(prefix: str, name: str) -> str:
    return f'"{prefix}{name[1:]}' if name.startswith('"') else prefix + name
