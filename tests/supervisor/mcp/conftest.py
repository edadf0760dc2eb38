import contextlib

import pytest

from tests.support.mcp_servers import ALLOWED, served


@pytest.fixture
def desk(make_desk, forks_with_mcp):
    return make_desk(forks=forks_with_mcp)


@pytest.fixture
def serve(desk):
    with contextlib.ExitStack() as running:

        def serve(app, path="/mcp", **settings):
            url = running.enter_context(served(lambda _: app))
            desk.configure(mcpServers={"p": {"url": url + path, **settings}}, rules=ALLOWED)

        yield serve
