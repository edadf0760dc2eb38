import pytest

from tests.supervisor.sandbox.conftest import confined, desk_at, level  # noqa: F401

FILES = {".gitignore": "*.local\n", "a": "a\n", "b": "b\n"}


@pytest.fixture
def desk(desk):
    return desk.open(FILES)
