"""How a worker reaches a server: through the user's proxy, trusting the user's certificates."""

import ssl
import urllib.request

import httpx

from protocol.hosts import is_loopback


def load_certificates() -> ssl.SSLContext:
    """Must run before confinement, which may hide the certificate files."""
    context = httpx.create_ssl_context()
    context.load_default_certs()
    return context


def is_proxied(url: httpx.URL) -> bool:
    """Loopback is never proxied, even if NO_PROXY omits it: the proxy would reach its own machine.

    Only variables are read: on macOS, asking the system crashes a process that was forked.
    """
    proxies = urllib.request.getproxies_environment()
    is_exempt = is_loopback(url.host) or urllib.request.proxy_bypass_environment(url.host, proxies)  # type: ignore[attr-defined]
    return bool(proxies.keys() & {url.scheme, "all"}) and not is_exempt


def http_client(url: httpx.URL, certificates: ssl.SSLContext) -> httpx.AsyncClient:
    return httpx.AsyncClient(verify=certificates, trust_env=is_proxied(url))
