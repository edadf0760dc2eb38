"""Which ruling wins when `rules` and `permissions` both have something to say."""

from pathlib import Path

import pytest

from protocol.settings import PermissionRule, Rules
from protocol.tools.added import McpCall
from protocol.tools.file_write import FileWrite
from protocol.tools.shell import Shell
from protocol.tools.web_fetch import WebFetch
from supervisor.policy.permissions import Matcher
from supervisor.policy.rule_book import RuleBook
from supervisor.policy.subjects import subject_of

WORKTREE = Path("/orchard")
MAKE = Shell("make pear")
UNREADABLE = Shell("$PROGRAM pear")


def ruling(tool, rules, *permissions, routine=False):
    """Each permission is a tool, a pattern and an action. They form one list."""
    lists = (tuple(PermissionRule(*fields) for fields in permissions),) if permissions else ()
    matcher = Matcher(lists, WORKTREE, (), WORKTREE.joinpath, lambda *_: ())
    path = WORKTREE / tool.path if tool.has_path else None
    return RuleBook(rules, matcher, ()).ruling(subject_of(tool, path, WORKTREE, (), routine=routine), path)


@pytest.mark.parametrize(
    ("tool", "rule", "permission_name"),
    [
        (MAKE, "shell:make", "bash"),
        (FileWrite("src/pear.py", ""), "edit:src/*", "edit"),
        (WebFetch("https://pears.test/"), "web_fetch:pears.test", "webfetch"),
        (McpCall("mcp__orchard__pick", {}), "mcp__orchard__*", "mcp__orchard__*"),
    ],
    ids=["command", "file", "page", "mcp"],
)
@pytest.mark.parametrize(
    ("listed_in", "permission", "wins"),
    [
        ("", None, "none"),
        ("", "default", "none"),
        ("", "allow", "allow"),
        ("", "ask", "ask"),
        ("", "deny", "deny"),
        # An allow rule is weighed later, with the grants.
        ("allow", None, "none"),
        ("allow", "ask", "ask"),
        ("allow", "deny", "deny"),
        ("ask", None, "always_ask"),
        ("ask", "allow", "always_ask"),
        ("ask", "ask", "always_ask"),
        ("ask", "deny", "deny"),
        ("deny", None, "deny"),
        ("deny", "allow", "deny"),
        ("deny", "ask", "deny"),
        ("allow ask deny", None, "deny"),
    ],
)
def test_the_strictest_ruling_wins(tool, rule, permission_name, listed_in, permission, wins):
    rules = Rules(**dict.fromkeys(listed_in.split(), (rule,)))
    permissions = [(permission_name, "*", permission)] if permission else []
    assert ruling(tool, rules, *permissions).action == wins


@pytest.mark.parametrize(
    ("rules", "permissions", "wins"),
    [
        (Rules(), [], "none"),
        (Rules(deny=("edit",)), [], "none"),
        (Rules(deny=("shell:rm",)), [], "unreadable"),
        (Rules(ask=("shell:rm",)), [], "unreadable"),
        (Rules(deny=("shell:rm",)), [("bash", "*", "allow")], "unreadable"),
        (Rules(deny=("shell:rm",)), [("bash", "*", "ask")], "unreadable"),
        (Rules(), [("bash", "*", "allow"), ("bash", "rm *", "deny")], "unreadable"),
        (Rules(ask=("shell",)), [], "always_ask"),
        (Rules(deny=("shell",)), [], "deny"),
    ],
)
def test_a_command_that_cannot_be_read_does_not_slip_past_a_restriction(rules, permissions, wins):
    assert ruling(UNREADABLE, rules, *permissions).action == wins


@pytest.mark.parametrize(
    ("rules", "permission", "wins"),
    [
        (Rules(), "allow", "none"),
        (Rules(), "ask", "none"),
        (Rules(), "deny", "deny"),
        (Rules(ask=("shell:make",)), "allow", "always_ask"),
    ],
)
def test_a_permission_can_only_deny_a_routine_command(rules, permission, wins):
    assert ruling(MAKE, rules, ("bash", "*", permission), routine=True).action == wins


@pytest.mark.parametrize(
    ("rules", "permissions", "named"),
    [
        (Rules(ask=("shell",), deny=("shell:rm", "shell:make")), [], "'shell:make'"),
        (Rules(ask=("shell:make",)), [("bash", "*", "ask")], "'shell:make'"),
        (Rules(ask=("shell:make",)), [("bash", "make *", "deny")], "bash 'make *'"),
    ],
)
def test_the_reason_names_the_rule_that_won(rules, permissions, named):
    assert named in ruling(MAKE, rules, *permissions).reason
