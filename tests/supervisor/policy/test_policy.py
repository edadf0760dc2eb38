import hashlib
from pathlib import Path

import pytest

from protocol.settings import Rules, Settings
from protocol.tools.batch_edit import BatchEdit, Change, FileChange
from protocol.tools.file_read import FileRead
from protocol.tools.file_write import FileWrite
from protocol.tools.shell import Shell
from supervisor.policy.grants import call_hash
from supervisor.policy.judge import Bounds, Judge
from supervisor.policy.verdicts import Allow, Ask, Deny
from ui import words

WORKTREE = Path("/work/tree")
BATCH = BatchEdit((FileChange("a.txt", Change("delete", pattern="x")),), dry_run=False)


def resolve(name):
    return Path((WORKTREE / name.replace("~", "/home/me", 1)).resolve())


def verdict(tool, policy="dangerous-only", grants=(), level="full", **rules):
    tool = Shell(tool) if isinstance(tool, str) else tool
    bounds = Bounds(level, WORKTREE, (), (), Path("/home/me"))
    judge = Judge(Settings(approval_policy=policy, rules=Rules(**rules)), bounds, grants, resolve)
    return judge.verdict(tool, None if isinstance(tool, Shell) else resolve(getattr(tool, "path", "a.txt")))


@pytest.mark.parametrize("command", ["ls -la src", "git status", "grep -rn 'a|b; rm' .", "cargo test"])
def test_a_command_that_only_inspects_runs_unasked(command):
    assert verdict(command) == Allow()


@pytest.mark.parametrize(
    "command",
    [
        "ls; rm x",
        "ls\nrm x",
        "ls & rm x",
        "ls $(rm x)",
        "ls `rm x`",
        'ls "$(rm x)"',
        "ls <(rm x)",
        "ls > x",
        "LD_PRELOAD=x ls",
        "./ls",
        "env ls",
        "l\\\ns",
        "ls 'unclosed",
        "find . -delete",
        "find . -del\\ete",
        "find . -{delete,print}",
        "git -c core.pager=x log",
        "git diff --output=x",
        "rg --pre x y",
        "cat ../x",
        "cat ~/x",
        "cat $HOME/x",
        "cat /etc/passwd",
    ],
)
def test_anything_else_asks(command):
    assert isinstance(verdict(command), Ask)


@pytest.mark.parametrize(
    "command",
    [
        "echo x > /etc/x",
        "echo x >> ~/.profile",
        'echo x > "$HOME/x"',
        "make && cp a ../b",
        "(cd src; rm -rf /home/me)",
        "sed -i s/a/b/ /etc/hosts",
        "sed -i '' s/a/b/ /etc/hosts",
        "dd if=a of=/etc/b",
    ],
)
def test_a_visible_write_outside_is_denied_whatever_allows_it(command):
    assert isinstance(verdict(command, "never", allow=("shell",)), Deny)


@pytest.mark.parametrize(
    "command",
    [
        "cp /etc/hosts .",
        "make 2>&1 >/dev/null",
        "echo '> /etc/x'",
        "touch /tmp/x",
        "sed -i '' '/^import/d' a.py",
    ],
)
def test_what_only_looks_like_one_is_not(command):
    assert verdict(command, "never") == Allow()


def test_an_approval_names_the_risks():
    assert verdict("sudo true; rm $x").risk == (
        "Asks for more privileges. Deletes files. Part of it is only known once it runs."
    )


def test_a_prefix_covers_commands_like_it_and_nothing_that_rides_along():
    exact, similar, *_ = verdict("npm run test -- a", "always").offers
    assert similar.rule == "shell:npm run test"
    assert verdict("npm run test b | tail -3", "always", [similar]) == Allow()
    for other in ("npm run testx", "npm run build", "npm run test; rm x", "npm run test $(rm x)"):
        assert isinstance(verdict(other, "always", [exact, similar]), Ask)


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("python -c 'x'", None),
        ("bash x.sh", None),
        ("rm x", None),
        ("git", None),
        ("chmod +x a", None),
        ("cat /etc/passwd", None),
        ("make; pytest", None),
        ("ls; pwd; date", "look"),
        ("git status && git diff | head", "look"),
        ("cargo test", "shell:cargo test"),
        ("date; pytest tests | tail", "shell:pytest"),
        ("mkdir src", "shell:mkdir"),
        (Shell("npm install left-pad", network=True), "network:npm install"),
        (Shell("curl https://example.invalid", network=True), None),
        (Shell("git push", network=True), None),
        (Shell("ls", reads=("~/data",)), "read:/home/me/data"),
        (Shell("ls", reads=("~",)), None),
        (FileWrite("a.txt", ""), "edit"),
        (FileRead("~/data/a.csv"), "read:/home/me/data"),
        (FileRead("~/a.csv"), "read:/home/me/a.csv"),
    ],
)
def test_a_sensible_rule_is_offered_or_none(command, rule):
    offers = {offer.scope: offer for offer in verdict(command, "always").offers}
    assert (offers["similar"].rule if "similar" in offers else None, offers["project"].rule) == (rule, rule)


@pytest.mark.parametrize(
    ("level", "unasked"),
    [
        ("always", set()),
        ("dangerous-only", {"looks"}),
        ("commands-only", {"writes", "batch"}),
        ("never", {"looks", "runs", "writes"}),
    ],
)
def test_each_level_lets_just_its_own_kinds_run(level, unasked):
    calls = {
        "looks": "ls",
        "runs": "make",
        "writes": FileWrite("a.txt", ""),
        "batch": BATCH,
        "downloads": Shell("npm ci", network=True),
        "reads outside": Shell("ls", reads=("~/data",)),
    }
    assert {kind for kind, call in calls.items() if verdict(call, level) == Allow()} == unasked


@pytest.mark.parametrize(
    ("granted_on", "covered", "not_covered"),
    [
        (FileWrite("a.txt", ""), BATCH, "touch a.txt"),
        ("ls; date", "git log | head -3", "ls; cargo test"),
        (Shell("npm ci", network=True), Shell("npm ci | tail", network=True), Shell("ls", network=True)),
        (Shell("npm ci", network=True), Shell("npm ci", network=True), Shell("npm ci; make", network=True)),
        ("npm ci", "npm ci", Shell("npm ci", network=True)),
        (FileRead("~/data/a.csv"), FileRead("~/data/more/b.csv"), FileRead("~/database")),
    ],
)
def test_a_grant_covers_calls_like_it_and_no_others(granted_on, covered, not_covered):
    grants = [offer for offer in verdict(granted_on, "always").offers if offer.scope == "similar"]
    assert verdict(covered, "always", grants) == Allow()
    assert isinstance(verdict(not_covered, "always", grants), Ask)


def test_the_hash_of_a_command_is_the_one_that_earlier_releases_stored():
    stored = b'["shell",{"command":"ls","network":false,"timeout":120},"Lg==",null]'
    assert call_hash(Shell("ls")) == hashlib.sha256(stored).hexdigest()


def test_deny_beats_ask_beats_allow():
    rules = {"allow": ("shell",), "ask": ("shell:git",), "deny": ("shell:git push", "file_write:*.lock")}
    assert verdict("make", "always", **rules) == Allow()
    assert isinstance(verdict("git log", "never", **rules), Ask)
    assert isinstance(verdict("make && /usr/bin/git push", "never", **rules), Deny)
    assert isinstance(verdict("sh -c 'git push'", "never", **rules), Ask)
    assert isinstance(verdict(FileWrite("a/../b.lock", ""), "never", **rules), Deny)


def test_the_network_and_a_lack_of_sandbox_ask_whatever_the_policy():
    online = Shell("npm ci", network=True)
    assert verdict(online, "never", allow=("shell",)).waivable is False
    assert verdict(online, "always", allow=("network:npm ci",)) == Allow()
    assert "Unconfined" in verdict("ls", "never", level="none", allow=("shell",)).risk


def test_hidden_characters_are_spelled_out():
    assert words.reveal("é\u202e\u200b\u3164\r\x1b[2K") == r"é\u202e\u200b\u3164\r\x1b[2K"
