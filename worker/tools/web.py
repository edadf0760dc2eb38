"""`web_fetch`. It stops short of any private address that the user has not approved."""

import ipaddress
import socket
import ssl
from fnmatch import fnmatchcase
from typing import Any

import httpx
import trio

from protocol import __version__
from protocol.frames import MIB
from protocol.tools.outcome import Outcome, ToolError
from protocol.tools.web_fetch import WebFetch
from worker.files import is_binary
from worker.network import http_client, is_proxied
from worker.tools.registry import ToolContext, runs

SECONDS = 15
REDIRECTS = 10
DOWNLOAD_LIMIT = 4 * MIB
# Uncompressed, so that the limit on the download is also one on memory.
_HEADERS = {"User-Agent": f"tinyharness/{__version__}", "Accept-Encoding": "identity"}


@runs(WebFetch)
async def fetch(tool: WebFetch, context: ToolContext) -> Outcome:
    """An approval covers the first URL's server. A result with `next` asks for another."""
    order = context.order
    try:
        with trio.fail_after(SECONDS):
            url = first = httpx.URL(tool.url)
            for _ in range(REDIRECTS):
                if url.scheme not in ("http", "https"):
                    raise ToolError("Only http and https URLs can be fetched.")
                has_a_rule = any(fnmatchcase(url.host.rstrip("."), host) for host in order.ruled_hosts)
                if url.host != first.host and has_a_rule:
                    return Outcome.failure(
                        "That leads to another host.", next={"url": str(url), "private": False}
                    )
                addresses = await _addresses(url)
                is_approved = order.private and (url.host, url.port) == (first.host, first.port)
                if not is_approved and not all(map(_is_public, addresses)):
                    return Outcome.failure(
                        "That leads to a private address.", next={"url": str(url), "private": True}
                    )
                response, content = await _get(url, addresses, context.certificates)
                if not response.has_redirect_location:
                    page = await trio.to_thread.run_sync(
                        _result, response, content, tool.max_bytes, abandon_on_cancel=True
                    )
                    return Outcome(page)
                url = url.join(response.headers["Location"])
    except trio.TooSlowError:
        raise ToolError(f"No whole answer in {SECONDS} seconds.") from None
    except (httpx.HTTPError, httpx.InvalidURL, ssl.SSLError, UnicodeError, OverflowError) as error:
        raise ToolError(f"The request failed: {str(error) or type(error).__name__}") from None
    raise ToolError(f"More than {REDIRECTS} redirects.")


async def _addresses(url: httpx.URL) -> list[str]:
    try:
        found = await trio.socket.getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM)
    except socket.gaierror:
        if is_proxied(url):  # Behind some proxies, only the proxy can look names up.
            return []
        raise ToolError(f"There is no host {url.host}.") from None
    return [str(address[0]) for *_, address in found]


def _is_public(address: str) -> bool:
    parsed = ipaddress.ip_address(address)
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_global


async def _get(
    url: httpx.URL, addresses: list[str], certificates: ssl.SSLContext
) -> tuple[httpx.Response, bytes]:
    """Connects only to the addresses that were checked, since a second lookup could give others."""
    targets = [url] if is_proxied(url) else [url.copy_with(host=address) for address in addresses]
    headers = _HEADERS | {"Host": url.netloc.decode()}
    name = {"sni_hostname": url.raw_host.decode()}
    async with http_client(url, certificates) as client:
        for target in targets:
            try:
                async with client.stream(
                    "GET", target, headers=headers, extensions=name, timeout=SECONDS
                ) as response:
                    content = bytearray()
                    async for part in response.aiter_raw():
                        content += part
                        if len(content) > DOWNLOAD_LIMIT:
                            break
                    return response, bytes(content)
            except httpx.ConnectError:
                if target is targets[-1]:
                    raise
    raise ToolError(f"There is no host {url.host}.")


def _result(response: httpx.Response, content: bytes, limit: int) -> dict[str, Any]:
    kind = response.headers.get("Content-Type", "")
    if is_binary(content):
        text = f"[{len(content)} bytes that are not text]"
    elif "html" in kind or (not kind and content.lstrip().startswith(b"<")):
        text = _markdown(content, response.charset_encoding)
    else:
        try:
            text = content.decode(response.encoding or "utf-8", errors="replace")
        except (LookupError, UnicodeError):  # Python has codecs that are not for text.
            text = content.decode(errors="replace")
    body = text.encode(errors="replace")[:limit].decode(errors="ignore")
    is_cut = len(body) < len(text) or len(content) > DOWNLOAD_LIMIT
    return {"status": response.status_code, "content_type": kind, "truncated": is_cut, "body": body}


def _markdown(html: bytes, encoding: str | None) -> str:
    import bs4  # Few turns need these, and every worker would pay for them.
    import markdownify

    try:
        page = bs4.BeautifulSoup(html, "html.parser", from_encoding=encoding)
    except bs4.ParserRejectedMarkup:
        return html.decode(errors="replace")
    try:
        return markdownify.MarkdownConverter(heading_style="ATX").convert_soup(page).strip()
    except RecursionError:  # Each tag that is left open nests the rest of the page one deeper.
        return page.get_text("\n", strip=True)
