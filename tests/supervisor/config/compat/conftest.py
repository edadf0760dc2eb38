import functools
import json
import os

import pytest

from protocol import records as r
from protocol.home import Home
from protocol.paths import resolve as resolve_path
from protocol.session import Session
from protocol.tools.shell import Shell
from supervisor.config.resolve import resolve
from supervisor.config.trust import trust
from supervisor.policy.judge import Bounds, Judge
from tests.support.desk import put


class Files:
    """Settings without a service."""

    def __init__(self, root):
        self.home = Home.at(root / "ours")
        self.project = root / "project"
        self.worktree = root / "worktree"
        self.theirs = root / ".config/opencode"
        self.env = {"HOME": str(root)}
        self.start = None
        """The subfolder in which a session is started, if there is one."""
        self.home.create()
        self.project.mkdir()
        self.worktree.mkdir()

    def user(self, **config):
        return put(self.theirs / "opencode.json", json.dumps(config))

    def repository(self, folder=".", **config):
        return put(self.project / folder / "opencode.json", json.dumps(config))

    def agent(self, name, head, folder=".opencode/agents"):
        return put(self.project / folder / f"{name}.md", f"---\n{head}\n---\nWork.\n")

    def resolve(self, **overrides):
        return resolve(self.home, self._session() if self.start else self.project, {}, overrides, self.env)

    def trust(self):
        trust(self.home, resolve(self.home, self.project, {}, None, self.env, whole=False).trust)

    def verdict(self, tool, *, served=(), **overrides):
        """`Allow`, `Ask` or `Deny`, by name. A text stands for a command."""
        tool = Shell(tool) if isinstance(tool, str) else tool
        settings = self.resolve(**{"approvalPolicy": "never"} | overrides).settings
        place = functools.partial(resolve_path, self.worktree)
        judge = Judge(settings, Bounds("full", self.worktree, (), ()), (), place, served)
        return type(judge.verdict(tool, place(tool.path) if tool.has_path else None)).__name__

    def _session(self):
        project = os.fspath(self.project)
        origin = r.SessionCreated("s", project, "", None, "", "", "", "", "", subfolder=self.start)
        return Session(origin, 1, 0)


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)
