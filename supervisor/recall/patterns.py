"""Reading the observations: what keeps happening, and how each tier has done."""

import collections
import sqlite3
from typing import NamedTuple

from protocol.views import Citation
from supervisor.recall.habits import Kind
from supervisor.recall.search import CITED, cite

OCCURRENCES = 3
SESSIONS = 2
CITATIONS = 10
_FOR_EVERY_PROJECT = ("allowed", "denied", "repeated", "escalated")
_DISPROVED_BY = {"allowed": "denied", "failed": "worked"}
_FROM = "observations o JOIN entries e USING (number) JOIN sources s ON s.id = e.source"


class Pattern(NamedTuple):
    kind: Kind
    key: str
    project_key: str
    """It is empty if the pattern holds for all projects."""
    times: int
    sessions: int
    evidence: list[Citation]
    """The turns that show the pattern, latest first."""


def patterns(database: sqlite3.Connection) -> list[Pattern]:
    scope = f"iif(o.kind IN {_FOR_EVERY_PROJECT}, '', s.key)"
    one = f"FROM {_FROM} WHERE o.kind = ? AND o.key = ? AND {scope} = ?"
    frequent = database.execute(
        f"""SELECT o.kind, o.key, {scope} AS scope, count(*), count(DISTINCT e.source) FROM {_FROM}
        WHERE o.kind NOT IN ('denied', 'worked', 'routed') GROUP BY o.kind, o.key, scope
        HAVING count(*) >= {OCCURRENCES} AND count(DISTINCT e.source) >= {SESSIONS}
        ORDER BY count(*) DESC, o.kind, o.key"""
    )
    found = []
    for kind, key, project, times, sessions in frequent.fetchall():
        if not database.execute(f"SELECT 1 {one}", (_DISPROVED_BY.get(kind), key, project)).fetchone():
            rows = database.execute(
                f"SELECT {CITED}, o.detail {one} ORDER BY e.at DESC LIMIT {CITATIONS}", (kind, key, project)
            )
            found.append(
                Pattern(kind, key, project, times, sessions, [cite(row[:8], row[8]) for row in rows])
            )
    return found


def by_tier(database: sqlite3.Connection, project_key: str) -> dict[str, collections.defaultdict[str, float]]:
    """Totals the turns, outcomes and cost of each tier. A turn counts for the tier on which it ended."""
    tiers: dict[str, collections.defaultdict[str, float]] = collections.defaultdict(
        lambda: collections.defaultdict(float)
    )
    query = f"""SELECT o.kind, o.key, o.detail, e.state, e.undone FROM {_FROM}
        WHERE o.kind IN ('routed', 'escalated') AND s.key = ?"""
    for kind, key, detail, state, undone in database.execute(query, (project_key,)):
        counts = tiers[key.partition(" ")[0]]
        if kind == "routed":
            counts["turns"] += 1
            counts["usd"] += float(detail)
            counts["undone" if undone else state] += 1
        else:
            counts["escalated"] += 1
    return tiers
