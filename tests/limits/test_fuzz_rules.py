"""Shell rules and permissions. Nothing is run: a command is only judged."""

import functools
import shlex

from hypothesis import example
from hypothesis import strategies as st

from protocol.conversation import ToolCall
from protocol.paths import resolve
from protocol.settings import PermissionRule, Rules, Settings
from protocol.tools import parse_call
from supervisor.policy import permissions, shell
from supervisor.policy.judge import Bounds, Judge
from supervisor.policy.verdicts import Allow, Deny
from tests.limits.fuzzing import folder_with, fuzz, or_a_clear_error, texts

DENYING = [
    Settings(approval_policy="never", rules=Rules(allow=("shell",), deny=("shell:git push",))),
    Settings(
        approval_policy="never",
        permissions=((PermissionRule("bash", "*", "allow"), PermissionRule("bash", "git push *", "deny")),),
    ),
]
SPELLINGS = [
    "git push",
    "'git' \"push\"",
    "g\\it  pu''sh a",
    "/usr/bin/git\tpush",
    "A=b git push",
    "git push >a",
    "git >a push",
    "git 2>&1 push",
    "git 2>&- push",
    "git <<<a push",
    "git <<A push\nA\n",
    "$'git' push",
    "git {push,a}",
    "git $'push'",
]
AROUND = [
    *("coproc {}", "time {}", "echo `{}`", "cat <<B\n$({})\nB\n", "[[ $({}) ]]"),
    *("ls; {}", "{} && ls", "ls | {}", "ls\n{}", "({})", "{{ {}; }}", "echo $({})", 'echo "$({})"', "! {}"),
    *("{} # a", "if true; then {}; fi", "for a in b; do {}; done", "cat <({})", "A=$({})", "ls & {}"),
    *("case a in a) {};; esac", "f() {{ {}; }}; f", "echo ${{A:-$({})}}", "cat <<< $({})", "2>b {}"),
]
noise = texts("""cat cp cd ; && | < > << $( ) ` ' " \\ $HOME ~ ~a / .. * ** [ ] ? .env pkg""", "cat ", "cd ")
patterns = texts("* ? [ ] ! - \\ / . ~ ( |", " *")


def verdict(settings, command):
    with folder_with({".env": "", "pkg/a": ""}) as root:
        judge = Judge(settings, Bounds("full", root, (), ()), (), functools.partial(resolve, root))
        return judge.verdict(parse_call(ToolCall("c", "shell", {"command": command}), ("shell",)), None)


@example(DENYING[1], "git push", ["! {}", "! {}"])
@example(DENYING[1], "git push", ["if true; then {}; fi", "2>b {}"])
@example(DENYING[1], "git push", ["coproc {}"])
@example(DENYING[1], "git >a push", [])
@example(DENYING[1], "git <<A push\nA\n", [])
@example(DENYING[0], "git 2>&- push", [])
@fuzz(st.sampled_from(DENYING), st.sampled_from(SPELLINGS), st.lists(st.sampled_from(AROUND), max_size=3))
def test_a_denied_command_is_not_allowed_inside_another(settings, command, around):
    line = functools.reduce(lambda inner, outer: outer.format(inner), around, command)
    assert not isinstance(verdict(settings, line), Allow)


@fuzz(st.sampled_from(DENYING), noise)
def test_nothing_on_a_later_line_lifts_a_denial(settings, later):
    with or_a_clear_error():
        assert not isinstance(verdict(settings, f"git push\n{later}"), Allow)


@fuzz(
    st.lists(
        st.builds(
            PermissionRule,
            st.sampled_from(["*", "bash", "read", "edit", "external_directory", "pkg/read", "pkg/bash"]),
            patterns,
            st.sampled_from(["allow", "ask", "deny", "default"]),
        ),
        max_size=3,
    ),
    noise,
)
def test_no_list_lifts_the_denial_of_another(rules, command):
    lists = ((PermissionRule("bash", "*", "deny"),), *((rule,) for rule in rules))
    with or_a_clear_error():
        assert isinstance(verdict(Settings(permissions=lists), command), Deny)


@fuzz(patterns)
def test_a_pattern_matches_its_own_text(pattern):
    assert permissions.matches(pattern, pattern)


@fuzz(st.lists(texts("""' " \\ $ * ; # = { a/b -"""), max_size=3))
def test_an_understood_command_has_the_words_that_were_quoted(words):
    line = shell.parse(shlex.join(["echo", *words]))
    assert not line.understood or line.commands == (("echo", *words),)
