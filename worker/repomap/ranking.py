"""Which files matter for a question: those whose words match it, and those that they depend on."""

import collections
import math
from collections.abc import Mapping

from worker.repomap.parsing import Facts, terms

PATH_WEIGHT = 8
DEFINITION_WEIGHT = 3
GRAPH_WEIGHT = 0.3
_SATURATION = 1.2
_LENGTH_BIAS = 0.75
_DAMPING = 0.7
_ROUNDS = 8
# A name that more files define, such as `new` or `main`, says nothing about which one is meant.
_AMBIGUOUS = 4

Scores = dict[str, float]


def rank(files: Mapping[str, Facts], question: str) -> Scores:
    """Scores the files, best first. With no question, those that the most others depend on lead."""
    wanted = terms(question)
    matched = bm25({path: _weighted(path, facts, wanted) for path, facts in files.items()}, _lengths(files))
    if wanted and not matched:
        return {}
    seeds = {path: score**3 for path, score in matched.items()} or dict.fromkeys(files, 1.0)
    central = _scaled(_page_rank(uses(files), seeds))
    matched = _scaled(matched)
    scores = {path: matched.get(path, 0) + GRAPH_WEIGHT * share for path, share in central.items()}
    return dict(sorted(scores.items(), key=lambda pair: (-pair[1], pair[0])))


def _lengths(files: Mapping[str, Facts]) -> dict[str, int]:
    return {path: sum(facts.terms.values()) for path, facts in files.items()}


def _weighted(path: str, facts: Facts, wanted: Mapping[str, int]) -> dict[str, int]:
    counts = {term: facts.terms[term] for term in wanted if term in facts.terms}
    defined = terms(" ".join(symbol.name for symbol in facts.definitions)) if counts else {}
    for weight, found in ((PATH_WEIGHT, terms(path)), (DEFINITION_WEIGHT, defined)):
        for term in wanted.keys() & found.keys():
            counts[term] = counts.get(term, 0) + weight
    return counts


def bm25(matches: Mapping[str, Mapping[str, int]], lengths: Mapping[str, int]) -> Scores:
    """`matches` has, for every file, its counts of the question's terms."""
    spread = collections.Counter(term for counts in matches.values() for term in counts)
    rarity = {term: math.log(1 + (len(matches) - n + 0.5) / (n + 0.5)) for term, n in spread.items()}
    usual = max(sum(lengths.values()), 1) / max(len(lengths), 1)

    def score(path: str) -> float:
        damping = _SATURATION * (1 - _LENGTH_BIAS + _LENGTH_BIAS * lengths[path] / usual)
        return sum(rarity[term] * count / (count + damping) for term, count in matches[path].items())

    return {path: score(path) for path, counts in matches.items() if counts}


def uses(files: Mapping[str, Facts]) -> dict[str, Scores]:
    """For each file, how much it uses each other file's definitions."""
    definers: dict[str, set[str]] = collections.defaultdict(set)
    for path, facts in files.items():
        for definition in facts.definitions:
            definers[definition.name].add(path)
    distinctive = {name: paths for name, paths in definers.items() if len(paths) <= _AMBIGUOUS}
    graph: dict[str, Scores] = {}
    for path, facts in files.items():
        edges = graph[path] = collections.defaultdict(float)
        for name, count in facts.references.items():
            if name in distinctive and path not in distinctive[name]:
                for definer in distinctive[name]:
                    edges[definer] += math.sqrt(count) / len(distinctive[name])
    return graph


def _page_rank(graph: Mapping[str, Scores], seeds: Scores) -> Scores:
    totals = {path: sum(edges.values()) for path, edges in graph.items()}
    shares = seeds
    for _ in range(_ROUNDS):
        following = collections.defaultdict(
            float, {path: (1 - _DAMPING) * seed for path, seed in seeds.items()}
        )
        for path, share in shares.items():
            for other, weight in graph[path].items():
                following[other] += _DAMPING * share * weight / totals[path]
        shares = following
    return shares


def _scaled(scores: Scores) -> Scores:
    best = max(scores.values(), default=0) or 1
    return {path: score / best for path, score in scores.items()}
