"""Each function takes one safeguard out of a process under test, to show that the tests would notice."""

import uuid

import msgspec

from protocol import records as r
from protocol.requests import Send
from supervisor.agent.tools import handler
from supervisor.api.request import HANDLERS
from supervisor.sessions.live import LiveSession


def unbind_approvals(_role):
    handler.input_hash = lambda *_: "the same for everything"


def ignore_idempotency_keys(role):
    if role != "supervisor":  # No other process has the handlers.
        return
    send = HANDLERS[Send]
    HANDLERS[Send] = lambda call, request: send(call, msgspec.structs.replace(request, key=uuid.uuid4().hex))


def record_a_commands_intent_with_its_result(_role):
    decide, withheld = LiveSession.decide, []

    def is_commands_intent(state, record):
        is_intent = isinstance(record, r.IntentCommitted) and record.turn and record.evidence is None
        return is_intent and state.turns[record.turn].operations[record.operation].effect == "command"

    def late(state, records):
        if records and is_commands_intent(state, records[0]):
            withheld.extend(records)
            return []
        return [withheld.pop(), *records] if withheld else records

    LiveSession.decide = lambda self, rule: decide(self, lambda state: late(state, rule(state)))
