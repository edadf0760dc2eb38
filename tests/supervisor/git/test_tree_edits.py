"""Editing a tree folder by folder gives what Git's own index would."""

import random
import subprocess

import pytest
import trio

from protocol.home import Home
from supervisor.git import entries, tree_edits
from supervisor.git.program import Git
from supervisor.processes.children import Children

NAMES = (b"a", b"a.b", b"*", b"t\tab\n", b"\xff")


def random_files(chance, blob, count):
    """No path of the result is a folder of another."""
    paths = {b"/".join(chance.choices(NAMES, k=chance.randint(1, 5))) for _ in range(count)}
    files = [path for path in sorted(paths) if not any(other.startswith(path + b"/") for other in paths)]
    kinds = (b"100644 " + blob, b"100755 " + blob, b"120000 " + blob, b"160000 " + b"1" * len(blob))
    return {path: chance.choice(kinds) for path in files}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("count", [0, 3, 60])
def test_an_edited_tree_is_the_one_that_the_index_gives(tmp_path, seed, count):
    def git(*words, stdin=b""):
        command = ["git", "-C", tmp_path / "trees", *words]
        return subprocess.run(command, input=stdin, capture_output=True, check=True).stdout.strip()

    def by_the_index(edits):
        git("update-index", "-z", "--index-info", stdin=entries.index_info(edits, blob.decode()))
        return git("write-tree").decode()

    async def edit():
        ours = Git(Children(home), "-C", str(tmp_path / "trees"))
        return await tree_edits.edited_tree(ours, base, edits)

    home = Home.at(tmp_path / "home")
    home.create()
    (tmp_path / "trees").mkdir()
    git("init", "-q")
    blob = git("hash-object", "-w", "--stdin")
    chance = random.Random(seed)
    old = random_files(chance, blob, 3 + count)
    base = by_the_index(old)
    removed = [*chance.sample(sorted(old), min(count, len(old))), *random_files(chance, blob, count)]
    edits = dict.fromkeys(removed) | random_files(chance, blob, count if seed else 0)

    assert trio.run(edit) == by_the_index(edits)
