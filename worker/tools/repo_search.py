"""The `repo_search` tool."""

from typing import Any

from protocol.tools.repo_search import RepoSearch
from worker.repomap import answers
from worker.tools.registry import Surroundings, runs


@runs(RepoSearch)
def repo_search(tool: RepoSearch, surroundings: Surroundings) -> dict[str, Any]:
    return answers.search(surroundings.index, tool)
