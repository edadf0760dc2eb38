"""An MCP tool's schema that a server refuses without naming the tool."""

import pytest

from protocol.added_tools import AddedTool
from supervisor.mcp.tool_schemas import repaired, suspects
from tests.support.extensions import notices, orchard
from tests.support.model import fails

REFUSAL = fails(400, "Failed to initialize samplers: failed to parse grammar")


@pytest.fixture
def desk(make_desk, forks_with_mcp):
    desk = make_desk(forks=forks_with_mcp)
    desk.configure(mcpServers={"o": orchard()})
    return desk


def offered(request):
    return {tool["function"]["name"] for tool in request["tools"]}


def test_only_a_pattern_that_covers_the_whole_text_is_kept():
    given = {"pattern": {"pattern": "[a-z]+"}, "start": {"pattern": "^a"}, "whole": {"pattern": "^a$"}}
    assert repaired({"properties": given})["properties"] == given | {"pattern": {}, "start": {}}


def test_the_likeliest_tool_is_left_out_first_and_all_of_them_last():
    tools = [
        AddedTool("plain", "shed", "", "", {"description": "A long description of a plain tool."}),
        AddedTool("odd", "shed", "", "", {"maxLength": 9999}),
        AddedTool("other", "barn", "", "", {}),
    ]
    assert suspects(tools) == [("odd",), ("plain",), ("other",), ("odd", "plain"), ("odd", "plain", "other")]


def test_the_tool_is_found_and_stays_out_of_that_session(desk):
    desk.model.first(REFUSAL, REFUSAL)
    turn = desk.open().turn()
    everything = offered(desk.model.requests[0])
    (culprit,) = everything - offered(desk.model.requests[-1])
    assert notices(turn)[-1].endswith(f"goes on without {culprit}.")
    desk.turn()
    assert offered(desk.model.requests[-1]) == everything - {culprit}


def test_no_tool_is_given_up_when_leaving_them_out_does_not_help(desk):
    desk.model.first(*[REFUSAL] * 8)  # With all six tools, without each, and without any.
    assert "failed to parse grammar" in desk.open().turn(state="failed").reason
    desk.turn()
    assert offered(desk.model.requests[-1]) == offered(desk.model.requests[0])
