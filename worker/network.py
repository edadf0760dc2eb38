"""How a worker reaches a server: through the user's proxy, trusting the user's certificates."""

import ssl
import urllib.request

import httpx

from protocol.hosts import is_loopback


def load_certificates() -> ssl.SSLContext:
    """Before confinement, which may hide the files."""
    context = httpx.create_ssl_context()
    context.load_default_certs()
    return context


def is_proxied(url: httpx.URL) -> bool:
    """A proxy's loopback is not ours, whatever NO_PROXY has forgotten."""
    proxies = urllib.request.getproxies().keys() & {url.scheme, "all"}
    return bool(proxies) and not is_loopback(url.host) and not urllib.request.proxy_bypass(url.host)


def http_client(url: httpx.URL, certificates: ssl.SSLContext) -> httpx.AsyncClient:
    return httpx.AsyncClient(verify=certificates, trust_env=is_proxied(url))
