from protocol import records as r
from protocol.conversation import ToolCall
from protocol.fold import fold
from protocol.settings import Settings
from protocol.states import OperationState
from supervisor.base.tool_calls import proposed
from supervisor.sessions.spending import timing


def begins(at, operation, tool):
    return [
        (at, proposed("t", operation, "tool", None, ToolCall(operation, tool))),
        (at, r.IntentCommitted("t", operation)),
    ]


def ends(at, operation):
    return at, r.OperationEnded("t", operation, OperationState.SUCCEEDED)


def question(operation, asked, answered):
    return [
        *begins(asked, operation, "question"),
        (asked, r.QuestionAsked("t", operation)),
        (answered, r.QuestionAnswered("t")),
        ends(answered, operation),
        (answered, r.TurnStarted("t")),
    ]


def time_taken(*happenings, until):
    opening = [
        (0, r.SessionCreated("s", "", "", None, "", "", "")),
        (0, r.TurnAccepted("t", "key", "Go.", "terminal", Settings())),
        (0, r.TurnStarted("t")),
    ]
    numbered = enumerate([*opening, *happenings], 1)
    took = timing(fold(r.Entry(number, at, 1, record) for number, (at, record) in numbered).turns["t"], until)
    return took.tools, took.approval, took.total


def test_the_wait_for_each_answer_is_the_persons_time_and_not_a_tools():
    search = *begins(60, "search", "grep"), ends(62, "search")
    assert time_taken(*question("first", 0, 60), *search, *question("second", 62, 92), until=92) == (
        2,
        90,
        92,
    )


def test_the_time_after_a_crash_is_not_that_of_the_call_that_it_cut_off():
    search = *begins(0, "search", "grep"), ends(2, "search")
    cut_off = *begins(2, "job", "grep"), (50, r.OperationUncertain("t", "job", "No result was recorded."))
    assert time_taken(*search, *cut_off, until=90) == (2, 0, 90)
