import pytest

from tests.supervisor.worktrees.checkout.helpers import LINES


@pytest.fixture
def desk(desk):
    """A repository with no session yet, so that a test can first leave work in it."""
    desk.commit_files({".gitignore": "*.local\n", "a": LINES, "b": "b\n"})
    return desk
