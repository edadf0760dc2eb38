"""The `repo_search` tool."""

from typing import Any

from protocol.tools.repo_search import RepoSearch
from worker.repomap import answers
from worker.tools.registry import ToolContext, runs


@runs(RepoSearch)
def repo_search(tool: RepoSearch, context: ToolContext) -> dict[str, Any]:
    return answers.search(context.index, tool, context.subfolder)
