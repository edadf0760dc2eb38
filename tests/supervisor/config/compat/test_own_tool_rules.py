"""Rules on the tools that a user writes."""

import json

import pytest

from protocol.added_tools import AddedTool
from protocol.errors import Refusal
from protocol.tools.added import OwnCall
from tests.support.desk import put


def verdict(files, access, name="sh"):
    tool = AddedTool(f"my__{name}", "", name, "", {}, access)
    return files.verdict(OwnCall(tool.name, {}), served=[tool])


@pytest.mark.parametrize(
    ("permission", "writing", "reading"),
    [
        ({"my__sh": "ask"}, "Ask", "Ask"),
        ({"my__sh": "ask", "s?": "deny"}, "Deny", "Deny"),
        ({"edit": "ask"}, "Ask", "Allow"),
        ({"edit": {"*": "deny", "docs/*": "allow"}}, "Deny", "Allow"),
        ({"edit": {"docs/*": "deny"}}, "Allow", "Allow"),
    ],
    ids=str,
)
def test_opencodes_rules_reach_a_tool_by_our_name_and_by_what_it_declares(
    files, permission, writing, reading
):
    files.user(permission=permission)
    assert [verdict(files, ("write",)), verdict(files, ())] == [writing, reading]


@pytest.mark.parametrize(
    ("rules", "writing"),
    [({"deny": ["edit:*"]}, "Deny"), ({"ask": ["edit:**"]}, "Ask"), ({"deny": ["edit:docs/*"]}, "Allow")],
    ids=str,
)
def test_our_rule_on_every_path_covers_a_tool_that_writes(files, rules, writing):
    put(files.home.config_file, json.dumps({"rules": rules}))
    assert [verdict(files, ("write",)), verdict(files, ())] == [writing, "Allow"]


@pytest.mark.parametrize(
    ("file", "source", "name"),
    [
        ("sh.py", "def sh(): 'Run.'", "sh"),
        ("sh.py", "def sh(:", "sh"),
        ("other.py", "def Reads(): 'Read.'", "Reads"),
    ],
)
@pytest.mark.parametrize("is_the_projects", [False, True])
def test_a_rule_can_name_a_tool_without_our_prefix(files, file, source, name, is_the_projects):
    files.user(permission={name: "deny"})
    with pytest.raises(Refusal, match="there is no action"):
        files.resolve()
    folder = files.project / ".tinyharness" if is_the_projects else files.home.profile()
    put(folder / "tools" / file, source)
    assert verdict(files, (), name) == "Deny"
