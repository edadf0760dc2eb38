import collections
import hashlib
import math
import os
import signal
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support", "tests.supervisor", "tests.ui")

from tests.support.desk import Desk  # noqa: E402
from tests.support.forkserver import ForkServer  # noqa: E402

pytest_plugins = ["tests.ui.telegram.fixtures"]
_OPT_IN = {
    "real_llamacpp": "TINYHARNESS_REAL_LLAMACPP_URL",
    "real_ollama": "TINYHARNESS_REAL_OLLAMA_URL",
    "real_speech": "TINYHARNESS_SPEECH_MODEL",
}

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_configure(config):
    # Hypothesis ignores a seed while `derandomize` is on.
    settings.register_profile(
        "fuzz",
        settings.get_profile("seeded"),
        max_examples=config.getoption("--fuzz-examples"),
        derandomize=config.getoption("--hypothesis-seed") is None,
        suppress_health_check=list(HealthCheck),
    )
    # A shell starts a background job with SIGINT ignored, and every process under test would inherit that.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption(
        "--every-crash", action="store_true", help="also kill at points that equal their neighbour"
    )
    parser.addoption("--crash-sample", metavar="SEED", help="kill at only an eighth of the points")
    parser.addoption("--fuzz-examples", type=int, default=30, help="how many inputs each fuzz test tries")


def pytest_collection_modifyitems(config, items):
    # The long ones first, so that no core is left idle at the end.
    items.sort(key=lambda item: item.get_closest_marker("timeout") is None)
    left_out = [marker for marker, variable in _OPT_IN.items() if not os.environ.get(variable)]
    for marker in left_out + ["every_crash"] * (not config.getoption("--every-crash")):
        config.hook.pytest_deselected(items=[item for item in items if marker in item.keywords])
        items[:] = [item for item in items if marker not in item.keywords]


def pytest_terminal_summary(terminalreporter):
    counts = collections.Counter()
    for report in terminalreporter.stats.get("passed", []):
        counts.update(dict(report.user_properties))
    if counts:
        terminalreporter.line(
            "Crash matrix: " + ", ".join(f"{n} {what}" for what, n in sorted(counts.items()))
        )


@pytest.fixture
def sampled(pytestconfig):
    """Takes crash points, and gives those to try. The same seed gives the same ones."""
    seed = pytestconfig.getoption("--crash-sample")

    def sample(crashes):
        ranked = sorted(crashes, key=lambda crash: hashlib.sha256(f"{seed} {crash}".encode()).digest())
        chosen = ranked[: math.ceil(len(ranked) / 8)] if seed else ranked
        return [crash for crash in crashes if crash in chosen]

    return sample


@pytest.fixture(scope="session")
def forks():
    server = ForkServer() if sys.platform == "linux" else None
    yield server
    if server:
        server.close()


@pytest.fixture(scope="session")
def forks_with_mcp(forks):
    server = forks and ForkServer(forks, "supervisor.mcp.connection", "supervisor.mcp.oauth")
    yield server
    if server:
        server.close()


@pytest.fixture(scope="session")
def scratch():
    """Not under /tmp, which the sandbox covers: a guard must not pass only because of where a test lives."""
    parent = Path.home() / ".cache/tinyharness-tests"
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        yield Path(folder).resolve()


def _desk_maker(scratch, forks, request):
    def make(**options):
        desk = Desk(Path(tempfile.mkdtemp(dir=scratch)), **{"forks": forks, **options})
        request.addfinalizer(desk.close)
        return desk

    return make


@pytest.fixture
def make_desk(scratch, forks, request):
    return _desk_maker(scratch, forks, request)


@pytest.fixture(scope="module")
def make_shared_desk(scratch, forks, request):
    """For a costly arrangement that several tests of one file only look at."""
    return _desk_maker(scratch, forks, request)


@pytest.fixture
def desk(make_desk):
    return make_desk()


@pytest.fixture
def plain_desk(make_desk):
    """Every process is started exactly as it is for a user."""
    return make_desk(forks=None)
