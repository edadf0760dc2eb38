"""The rules, the fold and the queue under any order of prompts, answers, cancels and crashes."""

import contextlib

import msgspec
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from protocol import records as r
from protocol.conversation import Reply, ToolCall, ToolResult, Usage
from protocol.errors import Refusal
from protocol.fold import fold
from protocol.history import steps
from protocol.jobs import FailAttempt
from protocol.requests import AnswerApproval
from protocol.settings import Settings
from protocol.states import HOLDING_A_SLOT, OperationState, TurnState
from supervisor.agent.model import attempts
from supervisor.agent.model.model_request import Request
from supervisor.scheduler import recovery
from supervisor.sessions import queue, user_actions

SLOTS = 2
NAMES = ("a", "b", "c")
sessions = st.sampled_from(NAMES)
tools = st.lists(st.sampled_from(["file_read", "file_write", "shell"]), max_size=2)


class Service(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.journals = {name: [] for name in NAMES}
        self.states = dict.fromkeys(NAMES)
        self.clock = 0
        self.endings = {}
        self.effects = set()
        for name in NAMES:
            self.record(name, r.SessionCreated(name, "", "", None, "", "", ""))

    def record(self, name, *records):
        self.clock += 1
        journal = self.journals[name]
        entries = [r.Entry(len(journal) + n, self.clock, 1, record) for n, record in enumerate(records, 1)]
        self.states[name] = fold(entries, self.states[name])
        journal += map(msgspec.json.encode, entries)

    def request(self, name, decide, *arguments, **options):
        with contextlib.suppress(Refusal):
            self.record(name, *decide(self.states[name], *arguments, **options))
        self.drive()

    def drive(self):
        """What the drivers do without being asked: end what was stopped, and start what is next."""
        for name, state in self.states.items():
            if state.current_turn and state.current_turn.stop:
                self.settle(name)
                self.record(name, *recovery.end_as_ordered(self.states[name].current_turn, r.Changes()))
        for name, state in self.states.items():
            for turn in state.open_turns:
                if queue.Queue(self.states.values()).may_start(turn, SLOTS):
                    self.record(name, r.TurnStarted(turn.id))

    def settle(self, name, found=None):
        self.record(name, *recovery.settle(self.states[name].current_turn, {"f": found}, "Cut off."))

    def running(self):
        found = ((name, state.current_turn) for name, state in self.states.items())
        return next(((name, turn) for name, turn in found if turn and turn.state is TurnState.RUNNING), None)

    @rule(name=sessions, key=st.integers(0, 9))
    def send(self, name, key):
        turn = f"{name}-{len(self.states[name].turns) + 1}"
        accepted = r.TurnAccepted(turn, str(key), f"Prompt {key}", "terminal", Settings(max_steps=4))
        self.request(name, user_actions.enqueue, accepted)

    @rule(name=sessions, allow=st.booleans())
    def answer(self, name, allow):
        self.request(name, user_actions.answer_approval, AnswerApproval(allow, together=True, session=name))

    @rule(name=sessions, decide=st.sampled_from([user_actions.cancel, user_actions.release]))
    def cancel_or_release(self, name, decide):
        self.request(name, decide, None)

    @rule(name=sessions, choice=st.sampled_from(["continue", "retry", "stop"]))
    def recover(self, name, choice):
        self.request(name, user_actions.recover, choice)

    @precondition(running)
    @rule(steps=st.lists(st.tuples(tools, st.booleans()), min_size=1, max_size=6))
    def work(self, steps):
        for wanted, mishap in steps:
            if running := self.running():
                self.record(running[0], *self.next_records(running[1], wanted, mishap))
                self.drive()

    def next_records(self, turn, wanted, mishap):
        attempt = next((attempt for attempt in turn.attempts.values() if attempt.is_open), None)
        operation = next(
            (operation for operation in turn.operations_by_call().values() if operation.is_open), None
        )
        if attempt and mishap:
            streamed = attempt.partial.text
            failure = FailAttempt("Busy.", transient=True)
            return (
                attempts.fail(turn, attempt, failure)[0]
                if streamed
                else [r.TextStreamed(turn.id, attempt.id, "Par")]
            )
        if attempt:
            calls = tuple(ToolCall(f"c{n}", tool) for n, tool in enumerate(wanted))
            return attempts.complete(turn, attempt, Reply.of("Whole.", calls=calls), Usage(1, 1))
        if operation is None:
            if turn.answer is not None:
                return [r.TurnEnded(turn.id, TurnState.COMPLETED)]
            return [attempts.begin(turn, turn.settings, Request("turn", "", []))]
        if operation.intended:
            return [r.OperationEnded(turn.id, operation.id, OperationState.SUCCEEDED, "{}")]
        if mishap and not operation.approval:
            return [r.ApprovalRequested(turn.id, operation.id, "p", "hash")]
        if operation.effect != "read":
            chosen = sum(b'"choice":"retry"' in line for line in self.journals[turn.id[0]])
            effect = (operation.attempt, operation.call.id, chosen)
            assert effect not in self.effects, "an effect was repeated although nobody chose to retry"
            self.effects.add(effect)
        evidence = r.FileEvidence("f", "old", "new") if operation.effect == "write" else None
        checkpoint = [] if turn.in_span else [r.CheckpointTaken(turn.id, "before", "")]
        return [*checkpoint, r.IntentCommitted(turn.id, operation.id, "hash", evidence)]

    @precondition(running)
    @rule(found=st.sampled_from(["old", "new", "other"]), again=st.booleans())
    def crash(self, found, again):
        name, before = self.running()
        self.settle(name, found)
        turn = self.states[name].current_turn
        if again:
            assert recovery.settle(turn, {}, "Cut off during recovery.") == []
        for operation in before.operations_in(OperationState.INTENT_COMMITTED):
            proven = operation.effect == "write" and found == "new"
            assert (turn.operations[operation.id].state is OperationState.SUCCEEDED) == proven
        if recovery.needs_a_decision(turn):
            self.record(name, recovery.ask_for_decision(turn, "Cut off.", r.Changes()))
        else:
            assert not turn.operations_in(OperationState.UNCERTAIN)
            self.record(name, recovery.resume(turn, "Cut off."))
        self.drive()

    @invariant()
    def no_slot_is_free_while_a_turn_could_use_it(self):
        turns = [(state, state.current_turn) for state in self.states.values() if state.current_turn]
        holders = [turn for _, turn in turns if turn.state in HOLDING_A_SLOT]
        assert len(holders) == min(SLOTS, sum(not queue.waits_for_person(*pair) for pair in turns))

    @invariant()
    def a_session_has_one_turn_under_way_and_one_turn_for_each_key(self):
        for state in self.states.values():
            assert sum(turn.started is not None for turn in state.open_turns) <= 1
            assert len({turn.key for turn in state.turns.values()}) == len(state.turns)
            assert all(turn.resumes <= recovery.RESUME_LIMIT for turn in state.turns.values())

    @invariant()
    def an_ended_turn_never_changes_and_has_one_result_for_each_call(self):
        for turn in (
            turn for state in self.states.values() for turn in state.turns.values() if not turn.is_open
        ):
            assert self.endings.setdefault(turn.id, turn) == turn
            said = [
                m for step in steps(self.states[turn.id[0]]) if step.turn == turn.id for m in step.messages
            ]
            replies = [message for message in said if isinstance(message, Reply)]
            results = [message.call_id for message in said if isinstance(message, ToolResult)]
            assert [call.id for reply in replies for call in reply.calls] == results
            assert {reply.text for reply in replies} <= {"Whole."}

    def teardown(self):
        for name, journal in self.journals.items():
            assert fold(msgspec.json.decode(line, type=r.Entry) for line in journal) == self.states[name]


TestService = Service.TestCase
TestService.settings = settings(max_examples=120, stateful_step_count=60)
