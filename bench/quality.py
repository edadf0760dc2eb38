"""How often routing and recall are right, on the model-written sets in `data/`. Never tune on them."""

import collections
import json
import tempfile
from pathlib import Path

from protocol import records as r
from protocol.conversation import Reply, ToolCall
from protocol.fold import fold
from supervisor.agent.model.difficulty import tier_of
from supervisor.config.compat.conversation import Exchange, Step, records
from supervisor.recall.search import Filters, search
from supervisor.recall.store import Store

DATA = Path(__file__).with_name("data")


def read(name):
    return [json.loads(line) for line in (DATA / name).read_text().splitlines()]


def session_of(name, turns, at=0.0):
    """Each turn has a prompt, an answer, commands and paths."""

    def exchange(turn):
        calls = [("shell", {"command": each}) for each in turn["commands"]]
        calls += [("file_read", {"path": each}) for each in turn["paths"]]
        made = tuple(ToolCall(str(n), *call) for n, call in enumerate(calls))
        return Exchange(
            at, turn["prompt"], steps=[Step(at, Reply.of(calls=made)), Step(at, Reply.of(turn["answer"]))]
        )

    timed = [
        (at, r.SessionCreated(name, "/project", "", None, "", "", "")),
        *records(name, 0, list(map(exchange, turns))),
    ]
    return fold(r.Entry(number, when, 1, record) for number, (when, record) in enumerate(timed, 1))


def routing():
    items = read("routing.jsonl")
    pairs = collections.Counter((each["tier"], tier_of(each["prompt"])[0]) for each in items)
    right = sum(n for (label, chosen), n in pairs.items() if label == chosen)
    print(f"Routing: {right} of {len(items)} as labelled")
    for label in (tiers := ("low", "medium", "high")):
        print(f"  labelled {label}: " + ", ".join(f"{pairs[label, chosen]} to {chosen}" for chosen in tiers))


def recall():
    items = read("recall.jsonl")
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder, "recall.db"))
        store.put_session(session_of("s", items), "")
        hits = [[hit.turn for hit in search(store.database, each["query"], Filters(), 5)] for each in items]
    first, among = (sum(f"s-{n}" in found[:top] for n, found in enumerate(hits, 1)) for top in (1, 5))
    print(f"Recall: of {len(items)} wanted turns, {first} come first and {among} are in the top five")


def main(_):
    routing()
    recall()
