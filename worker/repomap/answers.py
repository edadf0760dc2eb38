"""What the index can tell a model or a person, each within its budget."""

import collections
import itertools
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from protocol.jobs import AskMap
from protocol.paths import seen_from
from protocol.tools.outcome import ToolError
from protocol.tools.repo_search import RepoSearch
from worker.repomap import ranking
from worker.repomap.index import Index
from worker.repomap.parsing import Definition, Facts, language_of, terms

SEARCH_SECONDS = 5
_SYMBOLS = 12
_SNIPPET_CHARACTERS = 360
_REFERENCES = 100


def search(index: Index, tool: RepoSearch, subfolder: str = "") -> dict[str, Any]:
    files, unread = index.files(SEARCH_SECONDS)
    wanted = set(terms(tool.query))
    popularity = _popularity(files)

    def hit(path: str, score: float) -> dict[str, Any]:
        facts = files[path]
        text = index.read(path).decode(errors="replace")
        best = _best(facts, wanted, popularity)
        places = {
            "path": terms(path),
            "symbol": terms(" ".join(symbol.name for symbol in best)),
            "text": facts.terms,
        }
        reasons = [
            f"{place}: {' '.join(sorted(wanted & set(words)))}"
            for place, words in places.items()
            if wanted & set(words)
        ]
        lines = text.split("\n")
        start = max(range(len(lines)), key=lambda n: (len(wanted & terms(lines[n][:300]).keys()), -n))
        return {
            "path": seen_from(subfolder, path),
            "language": language_of(path),
            "score": round(100 * score),
            "reasons": reasons or ["used by files that match"],
            "symbols": [f"{symbol.name}:{symbol.line}" for symbol in best if symbol.kind != "heading"],
            "headings": [symbol.name for symbol in best if symbol.kind == "heading"],
            "imports": facts.imports[:4],
            "snippet": "\n".join(lines[start : start + 8])[:_SNIPPET_CHARACTERS],
        }

    ranked = ranking.rank(files, tool.query).items()
    hits = [hit(path, score) for path, score in itertools.islice(ranked, tool.limit)]
    partial = {"note": f"{unread} of {len(files)} files are so far indexed only by name."} if unread else {}
    return {
        "query": tool.query,
        "count": len(hits),
        "workspaceRoot": str(index.worktree),
        "hits": hits,
        **partial,
    }


def answer(index: Index, order: AskMap, subfolder: str = "") -> str:
    try:
        if order.about == "clear":
            index.clear()
            return "The index was removed. It is built again when it is next needed."
        files, unread = index.files(order.seconds)
    except ToolError as error:
        return str(error)
    if order.about == "map":
        return _within(order.limit_bytes, _outline(files, order.text, subfolder))
    if order.about in ("references", "related"):
        return _references(index, files, os.path.normpath(order.text), with_lines=order.about == "references")
    definitions = sum(len(facts.definitions) for facts in files.values())
    return f"Indexed: {len(files) - unread} of {len(files)} files, with {definitions} definitions."


def _popularity(files: Mapping[str, Facts]) -> collections.Counter[str]:
    return collections.Counter(name for facts in files.values() for name in facts.references)


def _best(facts: Facts, wanted: set[str], popularity: Mapping[str, int]) -> list[Definition]:
    def relevance(symbol: Definition) -> tuple[int, bool, int]:
        return len(wanted & terms(symbol.name).keys()), symbol.kind == "class", popularity[symbol.name]

    return sorted(
        sorted(facts.definitions, key=relevance, reverse=True)[:_SYMBOLS], key=lambda symbol: symbol.line
    )


def _outline(files: Mapping[str, Facts], question: str, subfolder: str) -> Iterable[str]:
    wanted = set(terms(question))
    popularity = _popularity(files)
    for path in ranking.rank(files, question):
        names = ", ".join(dict.fromkeys(symbol.name for symbol in _best(files[path], wanted, popularity)))
        shown = seen_from(subfolder, path)
        yield f"{shown}: {names}" if names else shown


def _within(limit: int, lines: Iterable[str]) -> str:
    kept = []
    for line in lines:
        limit -= len(line.encode()) + 1
        if limit < 0:
            break
        kept.append(line)
    return "\n".join(kept)


def _references(index: Index, files: Mapping[str, Facts], path: str, *, with_lines: bool) -> str:
    if path not in files:
        return f"{path} is not in the index. Give a path from the repository's root."
    names = {
        symbol.name
        for symbol in files[path].definitions
        if symbol.kind != "heading" and not symbol.name.startswith("_")
    }
    stem = re.compile(rf"\b{re.escape(os.path.splitext(os.path.basename(path))[0])}\b")
    graph = ranking.uses(files)
    users = [
        other
        for other, facts in files.items()
        if other != path and (path in graph[other] or any(map(stem.search, facts.imports)))
    ]
    users.sort(key=lambda other: (-graph[other].get(path, 0), other))

    def lines_of(other: str) -> Iterable[str]:
        used = names & files[other].references.keys()
        for number, line in enumerate(index.read(other).decode(errors="replace").split("\n"), 1):
            is_import = stem.search(line) and any(
                line.strip().startswith(statement[:20]) for statement in files[other].imports
            )
            if is_import or not used.isdisjoint(re.findall(r"\w+", line)):
                yield f"{other}:{number}: {line.strip()[:160]}"

    found = itertools.chain.from_iterable(map(lines_of, users)) if with_lines else iter(users)
    shown = list(itertools.islice(found, _REFERENCES))
    if next(found, None):
        shown.append(f"Only the first {_REFERENCES} are shown.")
    return "\n".join(shown) or f"No other file uses {path}."
