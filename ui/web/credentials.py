"""The three secrets that the gateway accepts. None is ever a cookie, which every port of a host receives.

| Secret | Held by | Good for |
|---|---|---|
| The token | Scripts, and the link from `status` | Any request |
| A page key | A browser's storage for one origin | Any request to that host and port |
| A one-time token | The arguments of the browser's launcher | One request, soon |
"""

import hmac
import secrets
import time

ONE_TIME_SECONDS = 120


class Credentials:
    def __init__(self, token: str) -> None:
        self._token = token
        self._one_time_deadlines: dict[str, float] = {}

    def page_key(self, host: str) -> str:
        """The key is bound to the port, because another server may have that port after we have moved."""
        return hmac.new(self._token.encode(), host.encode(), "sha256").hexdigest()

    def issue_one_time_token(self) -> str:
        token = secrets.token_urlsafe(32)
        self._one_time_deadlines[token] = time.monotonic() + ONE_TIME_SECONDS
        return token

    def admit(self, given: str, host: str) -> bool:
        """Says whether the secret is good. A one-time token is used up by this."""
        if time.monotonic() < self._one_time_deadlines.pop(given, float("-inf")):
            return True
        encoded = given.encode(errors="replace")
        lasting = (self._token, self.page_key(host))
        return any(secrets.compare_digest(encoded, secret.encode()) for secret in lasting)
