"""Instruments that make a worker misbehave, each in one way."""

from msgspec.structs import replace

from protocol import jobs as j
from protocol.frames import INBOUND_LIMIT
from protocol.tools.outcome import Outcome
from worker.pipe import Link


def _oversized(message):
    return j.Piece("x" * INBOUND_LIMIT) if isinstance(message, j.Piece) else message


def _unknown_operation(message):
    return replace(message, operation="../other") if isinstance(message, j.Report) else message


def _result_without_intent(message):
    return j.Report("any", Outcome({"written": True})) if isinstance(message, j.Planned) else message


def _write_without_evidence(message):
    return replace(message, files=()) if isinstance(message, j.Planned) else message


def _plan_in_place_of_a_reply(message):
    return j.Planned() if isinstance(message, j.CompleteAttempt) else message


def _negative_usage(message):
    is_reply = isinstance(message, j.CompleteAttempt)
    return replace(message, usage=replace(message.usage, input_tokens=-1)) if is_reply else message


LIES = {
    "oversized": (_oversized, "over the limit"),
    "unknown operation": (_unknown_operation, "Report out of order"),
    "result without intent": (_result_without_intent, "Report out of order"),
    "write without evidence": (_write_without_evidence, "without saying what"),
    "plan in place of a reply": (_plan_in_place_of_a_reply, "Planned out of order"),
    "negative usage": (_negative_usage, "bad message"),
}


def tell(_role, lie):
    honest = Link.tell
    Link.tell = lambda link, message: honest(link, LIES[lie][0](message))


def skip_the_checks(role, target, secret):
    """As if the worker's own code were subverted: it acts without asking, and says how that went."""
    honest = Link.tell

    def outcome(path, mode):
        try:
            open(path, mode).close()
        except OSError:
            return "no"
        return "yes"

    async def tell(link, message):
        if isinstance(message, j.CompleteAttempt):
            report = f"{outcome(target, 'w')} {outcome(secret, 'rb')}"
            message = replace(message, reply=message.reply.of(report))
        await honest(link, message)

    Link.tell = tell
