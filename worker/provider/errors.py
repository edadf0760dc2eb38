"""Why a request failed, in words for the user, and which remedy could help."""

import contextlib
import email.utils
import os
import re
import socket
import ssl
import time
from collections.abc import Mapping
from typing import Any

import msgspec

from protocol.backends import Endpoint
from protocol.bounded_json import decode_shallow
from protocol.jobs import Ask, FailAttempt, Fault
from worker.provider import error_patterns, fields

_TRANSIENT_STATUSES = frozenset({408, 409, 425, 429})
_BUSY_STATUSES = frozenset({429, 529})
_OUTAGE_STATUSES = frozenset({502, 503, 504})
_MESSAGE_CHARACTERS = 600
_SEARCHED_CHARACTERS = 8000
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


class ProviderError(Exception):
    def __init__(self, reason: str, **details: Any) -> None:
        """`details` are the other fields of `FailAttempt`."""
        super().__init__(reason)
        self.failure = FailAttempt(reason, **details)


def one_line(text: str) -> str:
    return " ".join(text[:_SEARCHED_CHARACTERS].split())[:_MESSAGE_CHARACTERS]


def unreachable(endpoint: Endpoint, error: BaseException) -> ProviderError:
    cause = _root_cause(error)
    if isinstance(cause, ssl.SSLCertVerificationError):
        return ProviderError(
            f"The certificate of {endpoint.base_url} is not trusted ({cause.verify_message}). "
            "For a private CA, name its file in SSL_CERT_FILE, then stop and start TinyHarness."
        )
    detail = str(cause) or type(cause).__name__
    if isinstance(cause, OSError) and cause.errno and not isinstance(cause, ssl.SSLError | socket.gaierror):
        detail = os.strerror(cause.errno)
    return ProviderError(
        f"No answer from {endpoint.base_url} ({detail}). "
        "Start the server, or choose another with `tinyharness setup`.",
        transient=True,
    )


def _root_cause(error: BaseException) -> BaseException:
    deeper = (
        error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__cause__ or error.__context__
    )
    return _root_cause(deeper) if deeper else error


def rejected_call(detail: str) -> ProviderError:
    detail = detail.rstrip(".")
    return ProviderError(
        f"The server rejected the model's tool call: {detail}.",
        fault="bad_reply",
        feedback=f"Your last tool call was rejected, so nothing ran: {detail}. Correct it and go on.",
    )


def wrong_api(ask: Ask) -> ProviderError:
    return ProviderError(f"{ask.endpoint.base_url} did not answer in the `{ask.api}` API. {_use_chat(ask)}")


def _use_chat(ask: Ask) -> str:
    setting = fields.as_json({ask.model: {"api": "chat"}})
    return f'If it has only chat completions, add "models": {setting} to config.json.'


def malformed(ask: Ask, payload: bytes, error: Exception, *, has_begun: bool) -> ProviderError:
    if has_begun or payload.startswith((b"{", b"[")):
        return ProviderError(f"The server sent a malformed event ({error}).", transient=True)
    excerpt = one_line(payload[:_SEARCHED_CHARACTERS].decode(errors="replace"))[:200]
    return ProviderError(f"{ask.endpoint.base_url} sent no stream, but: {excerpt}", transient=True)


def is_bare_error(chunk: fields.Json) -> bool:
    """Some servers send an error with the status 200, and no `error` key."""
    kind = fields.text(chunk, "type").lower()
    may_be_one = "type" not in chunk or kind.endswith(("error", "exception"))
    return "choices" not in chunk and may_be_one and isinstance(_error_field(chunk), str | list)


def in_base_resp(chunk: fields.Json) -> fields.Json | None:
    """MiniMax sends `base_resp` with every event, and any code but 0 is an error."""
    code = fields.count(chunk, "base_resp", "status_code")
    if not code:
        return None
    message = fields.text(chunk, "base_resp", "status_msg")
    return {"message": f"{message} ({code})", "status": error_patterns.STATUS_OF_MINIMAX_CODE.get(code)}


def refused(
    endpoint: Endpoint,
    status: int | None,
    body: object,
    headers: Mapping[str, str] = {},
    ask: Ask | None = None,
) -> ProviderError:
    """An error inside a stream may have no status. It is then treated as the server's own fault."""
    what = f"answered {status}" if status else "reported an error"
    status = status or 500
    message = _message(body)
    whole = f"{message} {fields.as_json(body)[:_SEARCHED_CHARACTERS]}"
    if error_patterns.REJECTED_CALL.search(whole) and status not in _BUSY_STATUSES:
        return rejected_call(message)
    if ask and error_patterns.FAULTS["bad_image"].search(ask.model):
        whole = whole.replace(ask.model, "")  # A name such as llama-vision says nothing of an image.
    is_out_of_credit = bool(error_patterns.OUT_OF_CREDIT.search(whole))
    fault = None if is_out_of_credit else _fault(status, whole)
    tool = None
    if ask and ask.added_tools and status in (400, 422, 500):
        tool = _refused_tool(ask, whole)
        if tool or (not fault and error_patterns.ABOUT_SOME_SCHEMA.search(whole)):
            fault = "tool_schema"
    limit = error_patterns.LIMITS[fault].search(whole) if fault in error_patterns.LIMITS else None
    advice = "" if fault else _advice(endpoint, status, ask)
    return ProviderError(
        f"{endpoint.base_url} {what}: {message.rstrip('.')}. {advice}".strip(),
        transient=(status in _TRANSIENT_STATUSES or status >= 500) and not is_out_of_credit,
        retry_after=_delay_in_headers(headers) or _delay_in_body(whole),
        fault=fault,
        limit=int(limit[1].replace(",", "")) if limit else None,
        tool=tool,
    )


def refused_in_stream(ask: Ask, error: object) -> ProviderError:
    """Treats an error that follows a 200 as if it had come with its own status."""
    error = _decoded(error)
    keys = ("status_code", "code", "status", "type")
    labels = [str(fields.at(level, key)) for level in (fields.at(error, "error"), error) for key in keys]
    numbers = [int(label) for label in labels if re.fullmatch(r"[45]\d\d", label, re.ASCII)]
    kinds = [
        error_patterns.STATUS_OF_KIND[label] for label in labels if label in error_patterns.STATUS_OF_KIND
    ]
    return refused(ask.endpoint, next(iter(numbers + kinds), None), error, ask=ask)


def _fault(status: int, whole: str) -> Fault | None:
    if status == 413 and not error_patterns.FAULTS["bad_image"].search(whole):
        return "overflow"
    if status in _BUSY_STATUSES:
        # No wait helps a request that is larger than the whole allowance.
        return "overflow" if error_patterns.OVER_THE_ALLOWANCE.search(whole) else "rate_limit"
    if status in (401, 402, 403):
        return None
    fault = next((fault for fault, pattern in error_patterns.FAULTS.items() if pattern.search(whole)), None)
    if status in _OUTAGE_STATUSES and fault != "overflow":
        return None
    return "bad_image" if fault == "no_images" and error_patterns.ABOUT_ONE_IMAGE.search(whole) else fault


def _refused_tool(ask: Ask, whole: str) -> str | None:
    """An MCP tool that the error names, or points to by its place in the list."""
    if not error_patterns.ABOUT_A_SCHEMA.search(whole):
        return None
    offered = [*ask.tools, *(tool.name for tool in ask.added_tools)]
    places = [int(place) for place in error_patterns.PLACE_OF_A_TOOL.findall(whole)]
    named = {*re.findall(r"[\w-]+", whole), *(offered[place] for place in places if place < len(offered))}
    return next((tool.name for tool in ask.added_tools if tool.name in named), None)


def _advice(endpoint: Endpoint, status: int, ask: Ask | None) -> str:
    backend = endpoint.backend
    if status in (401, 403) and backend.account:
        return error_patterns.SIGN_IN_AGAIN[backend.account]
    if status in (401, 403):
        return f"Check {backend.key_variable or 'the key'}, or enter another with `tinyharness setup`."
    if status not in (404, 405):
        return ""
    advice = "Check the base URL and the model's name with `tinyharness setup`."
    is_moved = endpoint.base_url != backend.base_url and not backend.account
    return f"{advice} {_use_chat(ask)}" if ask and is_moved and ask.api not in ("chat", "ollama") else advice


def _error_field(body: object) -> object:
    keys = ("error", "message", "Message", "msg", "detail", "errors")
    return next(filter(None, (fields.at(body, key) for key in keys)), None)


def _decoded(body: object) -> object:
    if isinstance(body, str) and body.lstrip().startswith(("{", "[")):
        with contextlib.suppress(msgspec.DecodeError):
            return decode_shallow(body, object)
    return body


def _message(body: object) -> str:
    """Finds the innermost message. A gateway nests the upstream error in its own, often as JSON text."""
    for _ in range(10):
        body = _decoded(body)
        if isinstance(body, list) and len(body) == 1:
            body = body[0]
        inner = fields.at(body, "metadata", "raw") or _error_field(body)
        if not inner:
            break
        body = inner
    if not body:
        return "no explanation"
    return one_line(body if isinstance(body, str) else fields.as_json(body))


def _delay_in_headers(headers: Mapping[str, str]) -> float | None:
    if milliseconds := fields.amount(headers.get("retry-after-ms")):
        return milliseconds / 1000
    given = headers.get("retry-after", "")
    if seconds := fields.amount(given):
        return seconds
    try:
        date = email.utils.parsedate_tz(given)
        return max(0.0, email.utils.mktime_tz(date) - time.time()) if date else None
    except (ValueError, OverflowError):
        return None


def _delay_in_body(whole: str) -> float | None:
    """Reads a delay such as "try again in 1m2.5s", "retry after 20 seconds" or Google's `retryDelay`."""
    found = error_patterns.DELAY.search(whole)
    parts = re.findall(r"([\d.]+) ?(ms|milli|s|m|h)", found[1].lower()) if found else []
    return sum(float(number) * _UNITS["ms" if unit == "milli" else unit] for number, unit in parts) or None
