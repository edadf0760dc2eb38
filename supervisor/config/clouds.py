"""The user's credentials for Amazon's and Google's clouds. They are short-lived, and kept in memory only."""

import time
from collections.abc import Callable, Mapping

import msgspec
import trio

from protocol.backends import CloudAccess, Endpoint
from protocol.errors import Code, Refusal
from supervisor.base.redaction import Redactor
from supervisor.processes.children import Children, inherit, python_module
from supervisor.processes.workers import NETWORK_VARIABLES

# The SDKs renew what has less than ten minutes left.
CACHE_SECONDS = 300
LOOKUP_SECONDS = 60
_PREFIXES = ("AWS_", "GOOGLE_", "GCLOUD_", "CLOUDSDK_", "CLOUD_ML_", "VERTEX_", "ANTHROPIC_VERTEX_")


class Clouds:
    def __init__(
        self, children: Children, redactor: Redactor, environment: Callable[[], Mapping[str, str]]
    ) -> None:
        self._children = children
        self._redactor = redactor
        self._environment = environment
        self._cache: dict[str, tuple[float, CloudAccess]] = {}

    async def access(self, endpoint: Endpoint) -> CloudAccess:
        arguments = [str(endpoint.backend.account), *(["--region-only"] if endpoint.key else [])]
        variables = {
            name: value
            for name, value in self._environment().items()
            if name.startswith(_PREFIXES) or name == "PATH"
        }
        cache_key = repr((arguments, sorted(variables.items())))
        if cache_key not in self._cache or self._cache[cache_key][0] < time.time():
            access = await self._find(arguments, variables)
            good_until = min(time.time() + CACHE_SECONDS, (access.expires or float("inf")) - 60)
            self._cache = {cache_key: (good_until, access)}
        return self._cache[cache_key][1]

    async def _find(self, arguments: list[str], variables: dict[str, str]) -> CloudAccess:
        command = python_module("worker.provider.cloud_access", *arguments)
        with trio.move_on_after(LOOKUP_SECONDS):
            done = await self._children.run(command, inherit(*NETWORK_VARIABLES) | variables)
            if done.code:
                raise Refusal(Code.BAD_CONFIG, self._redactor.text(done.errors[-600:]))
            access = msgspec.json.decode(done.output, type=CloudAccess)
            self._redactor.learn(access.secret)
            self._redactor.learn(access.token)
            return access
        raise Refusal(Code.BAD_CONFIG, f"No cloud credentials were found within {LOOKUP_SECONDS} seconds.")
