import pytest

from protocol import requests as q
from tests.support.needs import need


@pytest.fixture
def desk_at(make_desk, forks):
    def make(level):
        need(forks, "Linux")
        desk = make_desk()
        if level != "full":
            desk.instruments = [["tests.support.levels:settle_for", level]]
        need(desk.ask(q.GetStatus()).sandbox.level == level, f"a machine that gives the {level} sandbox")
        return desk

    return make


@pytest.fixture(params=["full", "reduced"])
def level(request):
    return request.param


@pytest.fixture
def confined(desk_at, level):
    return desk_at(level)
