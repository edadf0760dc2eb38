"""What the user is told while a session has a conflict."""

from protocol.conflicts import operation_of
from protocol.errors import Code, Refusal
from protocol.records import Conflict
from protocol.session import Session
from supervisor.base.wording import name_some


def described(conflict: Conflict) -> str:
    what = operation_of(conflict)
    if not conflict.files:
        return f"{what} is not finished."
    return f"{what} has conflicts in {name_some([file.path for file in conflict.files], conflict.total)}."


def require_none(session: Session, doing: str) -> None:
    if session.conflict:
        raise Refusal(
            Code.CONFLICT,
            f"{described(session.conflict)} Before you {doing}, finish or abort that: "
            f"/resolve, or `tinyharness resolve {session.id}`.",
        )


def why_uncommitted(conflict: Conflict, session: str) -> str:
    return (
        f"{described(conflict)} Nothing is committed until that is finished or aborted: "
        f"/resolve, or `tinyharness resolve {session}`."
    )
