"""A query's best matches, by relevance and then recency."""

import dataclasses
import itertools
import sqlite3
import time
from datetime import date, datetime, timedelta
from datetime import time as time_of_day
from typing import Any

from protocol.views import Citation
from supervisor.config.notes import project_name
from supervisor.journal.projections import timestamp
from supervisor.recall import terms
from supervisor.recall.index import NOTES

# Scoring costs the same for each match, so a search scores only so many: the rarest words', or the latest.
SCORED = 1500
RECENT_BONUS = 0.3
HALF_LIFE_SECONDS = 30 * 86400
_WEIGHTS = "2.0, 1.0, 1.5, 0.7, 1.0"
CITED = "e.source, e.id, e.at, e.state, e.undone, s.project, s.key, s.title"


@dataclasses.dataclass(frozen=True)
class Filters:
    project: str | None = None
    """The project's path, or the last part of it."""
    key: str = ""
    since: date | None = None
    until: date | None = None
    state: str | None = None
    but_turn: str = ""

    def as_sql(self) -> tuple[str, dict[str, Any]]:
        def midnight(day: date | None) -> float:
            clamped = min(max(day or date.min, date(1971, 1, 1)), date(9000, 1, 1))
            return datetime.combine(clamped, time_of_day()).timestamp()

        conditions = {
            """e.source IN (SELECT id FROM sources WHERE key IN (
                SELECT key FROM sources WHERE key = :key OR :project = project
                OR lower('/' || :project) = lower(substr(project, -length(:project) - 1))))""": self.project,
            "e.at >= :since": self.since,
            "e.at < :until": self.until,
            "e.undone" if self.state == "undone" else "e.state = :state": self.state,
            "e.id != :but_turn": self.but_turn,
        }
        days = {
            "since": midnight(self.since),
            "until": midnight(self.until) + timedelta(days=1).total_seconds(),
        }
        where = "".join(f" AND {sql}" for sql, given in conditions.items() if given)
        return where, dataclasses.asdict(self) | days


def cite(row: tuple[Any, ...], snippet: str) -> Citation:
    source, turn, at, state, undone, project, key, title = row
    is_a_note = source.startswith(NOTES)
    return Citation(
        session=None if is_a_note else source,
        turn=None if is_a_note else turn,
        snippet=snippet,
        project=project or project_name(key),
        title=title,
        at=timestamp(at),
        state=state,
        undone=bool(undone),
    )


def search(database: sqlite3.Connection, query: str, filters: Filters, limit: int) -> list[Citation]:
    query_terms = terms.query_terms(query)
    where, values = filters.as_sql()
    now = time.time()
    scores: dict[int, float] = {}
    for expression in _expressions(database, query_terms):
        rows = database.execute(
            f"""SELECT e.number, -bm25(words, {_WEIGHTS}), e.at
            FROM words CROSS JOIN entries e ON e.number = words.rowid
            WHERE words MATCH :expression {where} ORDER BY words.rowid DESC LIMIT {SCORED}""",
            values | {"expression": expression},
        )
        found = {
            number: score * (1 + RECENT_BONUS * 0.5 ** (max(now - at, 0) / HALF_LIFE_SECONDS))
            for number, score, at in rows
        }
        for number in sorted(found, key=found.__getitem__, reverse=True):
            scores.setdefault(number, found[number])
        if len(scores) >= limit:
            break
    hits: dict[object, Citation] = {}
    for number in itertools.takewhile(lambda _: len(hits) < limit, scores):
        row = database.execute(
            f"""SELECT {CITED}, t.* FROM entries e JOIN sources s ON s.id = e.source
            JOIN texts t USING (number) WHERE number = ?""",
            (number,),
        ).fetchone()
        hit = cite(row[:8], terms.snippet(list(row[9:]), query_terms))
        hits.setdefault(hit.turn or row[9], hit)  # A profile's note is indexed once for each project.
    cited = {hit.session for hit in hits.values()}
    by_title = [hit for hit in _titled(database, query, filters) if hit.session not in cited]
    return [*by_title, *hits.values()][:limit]


def _titled(database: sqlite3.Connection, query: str, filters: Filters) -> list[Citation]:
    """Returns the latest turn of each session whose title has all the query's words."""
    wanted = set(terms.indexed(query).split())
    where, values = filters.as_sql()
    titles = database.execute("SELECT id, title FROM sources WHERE project != ''").fetchall()
    named = (source for source, title in titles if wanted and wanted <= set(terms.indexed(title).split()))
    latest = f"""SELECT {CITED} FROM entries e JOIN sources s ON s.id = e.source
        WHERE e.source = :source {where} ORDER BY e.at DESC LIMIT 1"""
    rows = (row for source in named for row in database.execute(latest, values | {"source": source}))
    return sorted((cite(row, row[-1]) for row in rows), key=lambda hit: hit.at, reverse=True)


def _expressions(database: sqlite3.Connection, query_terms: list[str]) -> list[str]:
    """Returns FTS5 expressions to try in order, until there are enough matches."""
    counting = f"SELECT count(*) FROM (SELECT 1 FROM words WHERE words MATCH ? LIMIT {SCORED + 1})"
    counts = {f'"{term}"': database.execute(counting, (f'"{term}"',)).fetchone()[0] for term in query_terms}
    present = sorted((term for term in counts if counts[term]), key=counts.__getitem__)
    rare = [
        term
        for place, term in enumerate(present, 1)
        if sum(map(counts.__getitem__, present[:place])) <= SCORED
    ]
    anything = " OR ".join(present)
    if rare == present:
        return [anything] if present else []
    # The common words still count towards the score of what has a rare one.
    return [f"({' OR '.join(rare)}) AND ({anything})" if rare else " AND ".join(present), anything]
