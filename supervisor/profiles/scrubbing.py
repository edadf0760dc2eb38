"""Taking the secrets and this machine's paths out of a profile."""

import functools
import os
import re
from collections.abc import Mapping
from typing import Any

from supervisor.base.redaction import MARKER, Redactor
from supervisor.profiles import bundle

HOME = "{{home}}"
"""Stands for the home folder, and is filled in on the other machine."""
PATH = "(path)"
"""Stands for any other path. Like a secret, it is for the user to supply."""
_MACHINE_SETTINGS = ("commit", "grants", "telegram", "history.path", "scorecard.folder")
_SECRET_BLOCKS = ("env", "headers")
_SECRET_NAME = r"[\w-]*(?:key|token|secret|passw(?:or)?d|pass|credentials?|auth|authorization)"
_SURELY_SECRET = re.compile(
    r"\b(?:sk-[\w-]{16,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|xox[a-z]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{10,}\.[\w.-]{20,})"
    r"|(?<=://)[^/\s:@]*:[^/\s@]+(?=@)|(?<=[Bb]earer )[\w.~+/=-]{12,}"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*PRIVATE KEY-----)?"
)
_NAMED_SECRET = re.compile(
    rf"""(?i)((?<![\w-])(?:--{_SECRET_NAME}[ =]|{_SECRET_NAME}(?:=|: ))["']?(?:bearer |basic )?)"""
    r"""(?![$(])[^\s"'&]+"""
)
_SECRET_FLAG = re.compile(rf"(?i)--?{_SECRET_NAME}")
_SECRET_IN_URL = re.compile(r"(?<==)[^&#]+|(?<=/)(?=[\w-]*\d)[\w-]{20,}")
_ABSOLUTE = re.compile(r"""(?<![\w./}$~*-])(?<!:(?=//))/[\w.@+-]+(?:/[\w.@+-]+)+""")
_SYSTEM_FOLDERS = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/dev/", "/etc/", "/proc/", "/sys/")


class Scrubber:
    def __init__(self, redactor: Redactor, environment: Mapping[str, str]) -> None:
        self._redactor = redactor
        self._home = re.compile(re.escape(environment.get("HOME", "").rstrip("/") or "\0") + r"(?![\w.-])")
        self.left_out: list[str] = []
        redactor.learn_by_name(environment)

    def file(self, content: bytes, path: str) -> bytes | None:
        """Returns None for a binary file that holds a secret, because any change would break it."""
        if not bundle.is_binary(content):
            keeps_paths = bundle.is_code(path)
            return bundle.rewritten(
                content, functools.partial(self.text, where=path, keeps_paths=keeps_paths)
            )
        if bundle.rewritten(content, self._without_secrets) == content:
            return content
        self.left_out.append(f"{path} (the whole file)")
        return None

    def _without_secrets(self, text: str) -> str:
        return _SURELY_SECRET.sub(MARKER, self._redactor.text(text))

    def text(self, text: str, where: str, *, keeps_paths: bool = False) -> str:
        """The home folder is replaced even with `keeps_paths`, since an import fills it in again."""

        def without_its_path(found: re.Match[str]) -> str:
            """Hides a path only if it starts on this machine. In prose, `/api/users` is no path."""
            path = found[0]
            is_here = os.path.lexists("/".join(path.split("/")[:3]))
            return PATH if is_here and not path.startswith(_SYSTEM_FOLDERS) else path

        portable = self._home.sub(lambda _: HOME, text)
        without_secrets = self._without_secrets(portable)
        scrubbed = without_secrets if keeps_paths else _ABSOLUTE.sub(without_its_path, without_secrets)
        if scrubbed != portable:
            self.left_out.append(where)
        return scrubbed

    def config(self, value: Any, where: str = "") -> Any:
        key = where.rpartition(".")[2].lower()
        match value:
            case dict() if key in _SECRET_BLOCKS:
                self.left_out += [f"{where}.{name}" for name in value]
                self._redactor.learn_by_name({name: str(item) for name, item in value.items()})
                return dict.fromkeys(value, MARKER)
            case dict():
                named = {name: f"{where}.{name}".lstrip(".") for name in value}
                self.left_out += [dotted for dotted in named.values() if dotted.lower() in _MACHINE_SETTINGS]
                return {
                    name: self.config(value[name], dotted)
                    for name, dotted in named.items()
                    if dotted.lower() not in _MACHINE_SETTINGS
                }
            case list():
                follows_a_flag = [
                    False,
                    *(isinstance(item, str) and bool(_SECRET_FLAG.fullmatch(item)) for item in value),
                ]
                if any(follows_a_flag[:-1]):
                    self.left_out.append(where)
                return [
                    MARKER if hidden else self.config(item, where)
                    for item, hidden in zip(value, follows_a_flag, strict=False)
                ]
            case str():
                return self._setting(value, where, key)
        return value

    def _setting(self, value: str, where: str, key: str) -> str:
        if key == "clientsecret":
            self.left_out.append(where)
            return MARKER
        if key == "command" and where.lower().startswith("mcpservers.") and os.path.isabs(value):
            return os.path.basename(value)
        plain = (
            _SECRET_IN_URL.sub(MARKER, value)
            if key in ("url", "args", "baseurl") and "://" in value
            else value
        )
        plain = _NAMED_SECRET.sub(rf"\1{MARKER}", plain)
        plain = PATH if key == "args" and os.path.isabs(plain) and not self._home.match(plain) else plain
        if plain != value:
            self.left_out.append(where)
        return self.text(plain, where)
