"""The answers of search services."""

from types import SimpleNamespace
from unittest import mock

import trio
from hypothesis import example
from hypothesis import strategies as st

from protocol.jobs import SearchAccount
from protocol.search_services import SEARCH_SERVICES
from protocol.tools.web_search import WebSearch
from tests.limits.fuzzing import as_text, assert_can_be_stored, fuzz, near, or_a_clear_error, texts
from worker.tools import web_search

PAGE = {"title": "A", "url": "http://localhost/a", "content": "A &amp; b.", "description": "B.", "text": "C."}
excerpts = texts("& &# &#x ; amp d800 110000", "&#" + "9" * 5000).map(
    lambda text: {"results": [{"text": text}]}
)
answers = near({"results": [PAGE] * 2}, {"web": {"results": [PAGE]}}) | excerpts


@example("exa", as_text({"results": [{"text": "&#" + "9" * 5000}]}))
@fuzz(st.sampled_from(list(SEARCH_SERVICES)), answers.map(as_text) | texts('{ } [ ] " : <html>'))
def test_an_answer_gives_a_few_short_lines_or_names_the_service(service, answer):
    account = SearchAccount(service, "http://localhost:1", "key")
    context = SimpleNamespace(order=SimpleNamespace(search=account), certificates=None)
    send = mock.AsyncMock(return_value=(200, answer.encode()))
    with mock.patch.object(web_search, "_send", send), or_a_clear_error(SEARCH_SERVICES[service].label):
        found = trio.run(web_search.search, WebSearch("pears"), context).data["found"]
        assert_can_be_stored(found)
        assert len(found.splitlines()) <= 4 * web_search.RESULTS
        assert all(len(line) <= 1000 for line in found.splitlines())
