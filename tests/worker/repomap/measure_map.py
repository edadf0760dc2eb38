"""Given a commit's message and the tree before it, is a file that it changed among the top five?"""

import collections
import functools
import itertools

import click
import pygit2
from pygit2.enums import DeltaStatus, SortMode

from protocol.settings import ProjectMemory
from worker.repomap import ranking
from worker.repomap.index import is_indexed
from worker.repomap.parsing import facts_of, terms

TOP = 5


def blobs(tree, prefix=""):
    for entry in tree:
        if isinstance(entry, pygit2.Tree):
            yield from blobs(entry, f"{prefix}{entry.name}/")
        elif isinstance(entry, pygit2.Blob) and is_indexed(prefix + entry.name):
            yield prefix + entry.name, entry


@functools.cache
def read(path, blob):
    """What the map keeps of a file, and every word of its path and text."""
    content = b"" if blob.is_binary or blob.size > ProjectMemory().max_file_bytes else blob.data
    return facts_of(path, content), terms(f"{path} {content.decode(errors='replace')}")


def cases(repository):
    """Newest first. A merge has no change of its own, and a new file cannot be found."""
    for commit in repository.walk(repository.head.target, SortMode.TOPOLOGICAL | SortMode.TIME):
        if len(commit.parents) == 1:
            before = commit.parents[0].tree
            deltas = before.diff_to_tree(commit.tree).deltas
            changed = {delta.old_file.path for delta in deltas if delta.status != DeltaStatus.ADDED}
            files = dict(blobs(before))
            if changed & files.keys():
                yield commit.message, files, changed


def plain_bm25(words, question):
    wanted = terms(question).keys()
    matches = {path: {term: found[term] for term in wanted & found.keys()} for path, found in words.items()}
    scores = ranking.bm25(matches, {path: found.total() for path, found in words.items()})
    return sorted(scores, key=lambda path: (-scores[path], path))


def measure(repository, commits):
    counts = collections.Counter({"commits": 0, "map": 0, "plain BM25": 0})
    for message, files, changed in itertools.islice(cases(pygit2.Repository(repository)), commits):
        known = {path: read(path, blob) for path, blob in files.items()}
        rankings = {
            "map": ranking.rank({path: facts for path, (facts, _) in known.items()}, message),
            "plain BM25": plain_bm25({path: words for path, (_, words) in known.items()}, message),
        }
        counts["commits"] += 1
        counts.update(name for name, paths in rankings.items() if changed & set(itertools.islice(paths, TOP)))
    return counts


@click.command(help=__doc__)
@click.argument("repository", type=click.Path(exists=True, file_okay=False))
@click.option("--commits", type=click.IntRange(min=1), default=100, show_default=True)
def main(repository, commits):
    for name, count in measure(repository, commits).items():
        click.echo(f"{name}: {count}")


if __name__ == "__main__":
    main()
