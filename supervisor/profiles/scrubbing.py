"""Taking the secrets and this machine's paths out of a profile."""

import os
import re
from collections.abc import Mapping
from typing import Any

from supervisor.base.redaction import MARKER, Redactor

HOME = "{{home}}"
PATH = "(path)"
"""The first is filled in on the other machine. The second, like a secret, is for the user to supply."""
_OF_THIS_MACHINE = ("commit", "grants", "telegram", "history.path", "scorecard.folder")
_OPAQUE = ("env", "headers")
_NAMED = r"[\w-]*(?:key|token|secret|passw(?:or)?d|pass|credentials?|auth|authorization)"
_SURELY_SECRET = re.compile(
    r"\b(?:sk-[\w-]{16,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|xox[a-z]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{10,}\.[\w.-]{20,})"
    r"|(?<=://)[^/\s:@]*:[^/\s@]+(?=@)|(?<=[Bb]earer )[\w.~+/=-]{12,}"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*PRIVATE KEY-----)?"
)
_AFTER_ITS_NAME = re.compile(
    rf"""(?i)((?<![\w-])(?:--{_NAMED}[ =]|{_NAMED}(?:=|: ))["']?(?:bearer |basic )?)(?![$(])[^\s"'&]+"""
)
_A_FLAG = re.compile(rf"(?i)--?{_NAMED}")
_IN_A_URL = re.compile(r"(?<==)[^&#]+|(?<=/)(?=[\w-]*\d)[\w-]{20,}")
_ABSOLUTE = re.compile(r"""(?<![\w./}$~*-])(?<!:(?=//))/[\w.@+-]+(?:/[\w.@+-]+)+""")
_EVERYWHERE = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/dev/", "/etc/", "/proc/", "/sys/")


class Scrubber:
    def __init__(self, redactor: Redactor, environment: Mapping[str, str]) -> None:
        self._redactor = redactor
        self._home = re.compile(re.escape(environment.get("HOME", "").rstrip("/") or "\0") + r"(?![\w.-])")
        self.left_out: list[str] = []
        redactor.learn_by_name(environment)

    def text(self, text: str, where: str) -> str:
        def without_its_path(found: re.Match[str]) -> str:
            """In prose, `/api/users` is no path."""
            is_here = os.path.lexists("/".join(found[0].split("/")[:3])) and not found[0].startswith(
                _EVERYWHERE
            )
            return PATH if is_here else found[0]

        portable = self._home.sub(lambda _: HOME, text)
        scrubbed = _ABSOLUTE.sub(without_its_path, _SURELY_SECRET.sub(MARKER, self._redactor.text(portable)))
        if scrubbed != portable:
            self.left_out.append(where)
        return scrubbed

    def config(self, value: Any, where: str = "") -> Any:
        key = where.rpartition(".")[2].lower()
        match value:
            case dict() if key in _OPAQUE:
                self.left_out += [f"{where}.{name}" for name in value]
                self._redactor.learn_by_name({name: str(each) for name, each in value.items()})
                return dict.fromkeys(value, MARKER)
            case dict():
                named = {name: f"{where}.{name}".lstrip(".") for name in value}
                self.left_out += [each for each in named.values() if each.lower() in _OF_THIS_MACHINE]
                return {
                    name: self.config(value[name], each)
                    for name, each in named.items()
                    if each.lower() not in _OF_THIS_MACHINE
                }
            case list():
                follows_a_flag = [
                    False,
                    *(isinstance(each, str) and bool(_A_FLAG.fullmatch(each)) for each in value),
                ]
                if any(follows_a_flag[:-1]):
                    self.left_out.append(where)
                return [
                    MARKER if hidden else self.config(each, where)
                    for each, hidden in zip(value, follows_a_flag, strict=False)
                ]
            case str():
                return self._setting(value, where, key)
        return value

    def _setting(self, value: str, where: str, key: str) -> str:
        if key == "command" and where.lower().startswith("mcpservers.") and os.path.isabs(value):
            return os.path.basename(value)
        plain = (
            _IN_A_URL.sub(MARKER, value) if key in ("url", "args", "baseurl") and "://" in value else value
        )
        plain = _AFTER_ITS_NAME.sub(rf"\1{MARKER}", plain)
        plain = PATH if key == "args" and os.path.isabs(plain) and not self._home.match(plain) else plain
        if plain != value:
            self.left_out.append(where)
        return self.text(plain, where)
