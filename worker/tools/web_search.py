"""`web_search`, through a service that the user has set up."""

import contextlib
import html
import re
import ssl
from typing import Any

import httpx
import msgspec
import trio

from protocol import __version__
from protocol.bounded_json import decode_shallow
from protocol.jobs import SearchAccount
from protocol.search_services import SEARCH_SERVICES
from protocol.tools.outcome import Outcome, ToolError
from protocol.tools.web_search import WebSearch
from worker.network import http_client
from worker.provider import fields
from worker.tools.registry import ToolContext, runs
from worker.tools.web import DOWNLOAD_LIMIT

SECONDS = 30
RESULTS = 8
_EXCERPT_CHARACTERS = 1000
_HEADERS = {
    "User-Agent": f"tinyharness/{__version__}",
    "Accept": "application/json",
    "Accept-Encoding": "identity",
}


def _request(account: SearchAccount, query: str) -> httpx.Request:
    url = f"{account.url.removesuffix('/search')}/search"
    match account.service:
        case "searxng":
            return httpx.Request("GET", url, params={"q": query, "format": "json"}, headers=_HEADERS)
        case "brave":
            headers = _HEADERS | {"X-Subscription-Token": account.key}
            wanted = {"q": query, "count": str(RESULTS), "text_decorations": "false"}
            return httpx.Request("GET", f"{account.url}/res/v1/web/search", params=wanted, headers=headers)
        case "exa":
            body = {
                "query": query,
                "numResults": RESULTS,
                "contents": {"text": {"maxCharacters": _EXCERPT_CHARACTERS}},
            }
            return httpx.Request("POST", url, json=body, headers=_HEADERS | {"x-api-key": account.key})
        case "tavily":
            headers = _HEADERS | {"Authorization": f"Bearer {account.key}"}
            return httpx.Request("POST", url, json={"query": query, "max_results": RESULTS}, headers=headers)


@runs(WebSearch)
async def search(tool: WebSearch, context: ToolContext) -> Outcome:
    account = context.order.search
    assert account
    label = SEARCH_SERVICES[account.service].label
    try:
        with trio.fail_after(SECONDS):
            status, content = await _send(_request(account, tool.query), context.certificates)
        if status != 200:
            raise ToolError(f"{label} answered HTTP {status}.{_advice(account, status)}")
        answer = decode_shallow(content, object)
    except trio.TooSlowError:
        raise ToolError(f"{label} gave no whole answer in {SECONDS} seconds.") from None
    except (httpx.HTTPError, httpx.InvalidURL, ssl.SSLError, UnicodeError) as error:
        raise ToolError(f"{label} could not be reached ({type(error).__name__}).") from None
    except msgspec.DecodeError:
        raise ToolError(f"{label}'s answer is not JSON. Check its address.") from None
    pages = fields.objects(answer, "results") or fields.objects(answer, "web", "results")
    return Outcome({"found": "\n\n".join(map(_described, pages[:RESULTS]))})


async def _send(request: httpx.Request, certificates: ssl.SSLContext) -> tuple[int, bytes]:
    """Follows no redirect, which could take the key elsewhere."""
    async with http_client(request.url, certificates) as client:
        client.timeout = httpx.Timeout(SECONDS)
        response = await client.send(request, stream=True)
        content = bytearray()
        async for part in response.aiter_raw():
            content += part
            if len(content) > DOWNLOAD_LIMIT:
                raise ToolError("The search service's answer is too long.")
        return response.status_code, bytes(content)


def _advice(account: SearchAccount, status: int) -> str:
    if account.service == "searxng":
        return " Add `json` to `search.formats` in its settings." if status == 403 else ""
    return " Check its key with /websearch." if status in (401, 403, 422) else ""


def _described(page: dict[str, Any]) -> str:
    excerpt = fields.text(page, "content") or fields.text(page, "description") or fields.text(page, "text")
    with contextlib.suppress(ValueError):  # Python refuses a character's number of thousands of digits.
        excerpt = html.unescape(excerpt)
    lines = (fields.text(page, "title"), fields.text(page, "url"), excerpt)
    return "\n".join(re.sub(r"\s+", " ", line).strip()[:_EXCERPT_CHARACTERS] for line in lines if line)
