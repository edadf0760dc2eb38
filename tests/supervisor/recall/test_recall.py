from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from protocol import requests as q
from supervisor.recall.search import Filters, search
from supervisor.recall.store import Store
from tests.support.desk import put, refused
from tests.support.model import edits, runs, says, uses, writes

NOTES = {
    "policy": "The backoff in retry_policy.py is capped, because the gateway drops idle links.",
    "header": "parseHeader now returns early.",
    "chinese": "我们修复了登录页面的缓存问题。",
    "french": "Le déploiement a échoué.",
    "decoy": "The policy on a retry of the header is to parse it again.",
}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("index") / "recall.db")
    store.put_notes("notes:a", "a", "", 0, NOTES)
    yield store.database
    store.database.close()


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("why did we cap the backoff?", "policy"),
        ("retryPolicy", "policy"),
        ('gateway "idle', "policy"),
        ("parse_header", "header"),
        ("PARSEHEADER()", "header"),
        ("缓存", "chinese"),
        ("登录为什么失败", "chinese"),
        ("DEPLOIEMENT", "french"),
    ],
)
def test_a_query_is_understood(index, query, found):
    assert search(index, query, Filters(), 1)[0].snippet == NOTES[found]


@settings(max_examples=150)
@given(st.text() | st.text("\"'*^:()-+{}, ANDORNEAR"))
def test_no_query_is_syntax(index, query):
    assert {hit.snippet for hit in search(index, query, Filters(), 3)} <= set(NOTES.values())


def test_where_matches_are_cut_short_a_rare_word_or_else_all_the_words_still_win(tmp_path, monkeypatch):
    monkeypatch.setattr("supervisor.recall.search.SCORED", 5)
    store = Store(tmp_path / "recall.db")
    store.put_notes("notes:a", "a", "", 0, {"rare": "quince", "both": "apple pear"})
    store.put_notes(
        "notes:b", "b", "", 0, {f"{fruit}{n}": fruit for fruit in ("apple", "pear") for n in range(20)}
    )
    assert [
        search(store.database, query, Filters(), 3)[0].snippet for query in ("quince apple", "pear apple")
    ] == ["quince", "apple pear"]
    store.database.close()


def test_each_kind_of_text_in_a_turn_is_found_and_cited(desk):
    turn = desk.open().turn(
        runs("touch quince_tree.py # graft"), says("Because of frost."), prompt="Plant it"
    )
    for query in ("plant", "frost", "graft", "QuinceTree", "what the script says"):
        assert [(hit.session, hit.turn) for hit in desk.ask(q.Recall(query))] == [(desk.id, turn.id)]


def test_a_projects_notes_are_found_only_from_it_and_the_users_from_any(desk):
    desk.open().turn()
    desk.command("/remember Water the medlar.")
    assert [(hit.turn, hit.snippet) for hit in desk.ask(q.Recall("medlar", "Orchard"))] == [
        (None, "Water the medlar.")
    ]
    put(desk.home.config / "notes.md", "- Mulch in May.\n")
    put(desk.home.config / "notes/orchard.md", "- Mulch the pears.\n")
    assert "Mulch the pears." in desk.command("/recall mulch")
    desk.repo = desk.root / "vineyard"
    desk.open().turn()
    assert [hit.snippet for hit in desk.ask(q.Recall("mulch", "vineyard"))] == ["Mulch in May."]
    assert len(desk.ask(q.Recall("mulch"))) == 2


@pytest.fixture(scope="module")
def two_projects(make_shared_desk):
    """A desk and the same turn in two projects. The first was undone after it had been indexed."""
    desk = make_shared_desk()
    first = desk.open().turn(writes("quince"), says("Because of frost."), prompt="Plant it")
    desk.ask(q.Recall("frost"))
    desk.do(q.Undo)
    desk.repo = desk.root / "vineyard"
    return desk, first, desk.open().turn(says("Because of frost."), prompt="Plant it")


def test_hits_are_filtered_by_project_state_and_date(two_projects):
    desk, first, second = two_projects

    def found(**filters):
        return [hit.turn for hit in desk.ask(q.Recall("frost", **filters))]

    today = date.today()
    day = timedelta(1)
    assert found(project=str(desk.root / "orchard")) == found(state="undone") == [first.id]
    assert found(project="vineyard") == [second.id]
    assert len(found(since=today - day, until=today + day)) == 2
    assert found(since=today + 2 * day) == found(state="failed") == []


def test_a_hit_in_another_project_is_listed_on_request_and_can_be_opened(two_projects):
    desk, first, _ = two_projects
    (hit,) = desk.json("recall", "frost", "--state", "undone", "--since", "2020-01-01")
    assert hit["undone"]
    assert "Plant it" in desk.cli("show", hit["turn"]).stdout
    assert first.id not in desk.command('/recall "frost')
    assert first.id in desk.command("/recall frost --all")
    assert desk.do(q.RunCommand, f"/resume {first.id}").turn == first.id


def test_the_index_is_made_again_and_forgets_a_deleted_session(desk):
    desk.open().turn(says("The zanzibar cloves."))
    doomed = desk.id
    desk.open().turn(says("The zanzibar ferry."))
    whole, index = desk.ask(q.Recall("zanzibar")), desk.home.state / "recall.db"
    index.unlink()
    assert desk.ask(q.Recall("zanzibar")) == whole
    desk.stop()
    put(index, index.read_bytes()[:9000])
    assert desk.ask(q.Recall("zanzibar")) == whole
    assert len(whole) == 2
    desk.command(f"/sessions delete {doomed} --yes")
    assert desk.files_holding("clove") == []
    assert [hit.session for hit in desk.ask(q.Recall("zanzibar"))] == [desk.id]


def test_the_model_recalls_only_this_project_and_in_the_cloud_only_if_allowed(desk):
    desk.open().turn(says("The orchard's gate code is in the shed."))
    desk.repo = desk.root / "vineyard"
    desk.open().turn(says("The vineyard's gate sticks."))
    assert desk.open().turn(uses("recall", query="gate")).operations[0].state == "failed"
    desk.configure(projectMemory={"allowCloudContext": True})
    desk.turn(uses("recall", query="gate"), prompt="And the gate?")
    assert desk.results()[-1]["output"].count("\n") == 0
    assert "sticks" in desk.results()[-1]["output"]


def test_why_finds_the_turn_behind_a_line_in_the_worktree_and_through_a_squash(desk):
    first = desk.open().turn(writes("a b.py", "one\r\ntwo\r\n"), prompt="Count")
    second = desk.turn(edits("a b.py", "two", "deux"), prompt="Translate")
    assert "Translate" in desk.command("/why a b.py:2")
    desk.do(q.Undo)
    assert "Count" in desk.command("/why a b.py:2")
    desk.do(q.Redo)
    desk.do(q.Merge, True)
    put(desk.repo / "a b.py", b"caf\xe9\r\none\r\ndeux\r\n")
    desk.cwd = desk.repo

    def why(line=None, name="a b.py"):
        return [origin.turn for origin in desk.ask(q.Why(str(desk.repo / name), line))]

    assert (why(2), why()) == ([first.id], [second.id, first.id])
    assert [origin["prompt"] for origin in desk.json("why", "a b.py:3")] == ["Translate"]
    for place, said in (((1,), "not been committed"), ((1, "README.md"), "Plant the orchard")):
        with refused("nothing_pending") as caught:
            why(*place)
        assert said in caught.value.message
