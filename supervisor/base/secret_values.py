"""Which values in an env file, a key file or a package manager's config are secret."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple
from urllib.parse import unquote

Match = Literal["anywhere", "word", "named"]
"""Where a value is recognized: inside any text, as a whole word, or only right after its name."""

LONG = 16
"""A value of this length does not turn up in other text by chance."""
_SHORTEST_WORD = 6
_SHORTEST_KEY = 12

_QUOTED = r'"(?:[^"\\]|\\.)*"' + r"|'[^']*'|`[^`]*`"
_ASSIGNMENTS = tuple(
    re.compile(pattern, re.MULTILINE | re.DOTALL)
    for pattern in (
        # A whole line, which may be commented out.
        rf"^[ \t#]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*({_QUOTED}|[^\n]*)",
        rf"^[ \t]*([\w.-]+):[ \t]+({_QUOTED}|[^\n]*)",
        # Part of a line: a connection string, a URL's query, JSON or XML.
        r"(?<![\w.-])([\w.-]+)[ \t]*=[ \t]*(?=(\"[^\"\n]*\"|[^\s;&\"']+))",
        r'"([\w.-]+)"\s*:\s*("(?:[^"\\]|\\.)*")',
        r"<(\w+)>([^<\n]+)</",
    )
)
_URL_LOGIN = re.compile(r"://([^\s/:@\"']*)(?::(?!\d+/)((?:(?!://)[^\s\"'])+))?@")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(.*?)-----END", re.DOTALL)
_ISSUED_TOKEN = re.compile(
    r"\b(?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|npm_|pypi-|hf_|whsec_|AKIA|AIza)[\w-]{16,}"
)
_AUTHORIZATION = re.compile(r"(?i)authorization: *(?:basic|bearer|token) +([^\s\"']+)")
_ONLY_A_KEY = re.compile(r"[A-Za-z0-9+/]{24,}={0,2}")
_WORDS_OF_A_NAME = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(
    r".*(secrets?|passwords?|passwd|passphrase|token|apikey|credentials?)|pass|pwd|pw|salt|pepper|pat|mnemonic"
)
_SECRET_KEY = re.compile(r"(api|access|private|signing|encryption|master|license) keys?\b")
_SECRET_IF_LONG = {"key", "keys", "tokens", "auth", "authorization", "cookie", "signature", "jwt", "bearer"}
_DESCRIBES_A_SECRET = re.compile(
    r"url|uri|host|port|file|path|dir|name|id|ttl|expiry|expires|expiration|lifetime|length|enabled|type|mode"
    r"|user|username|email|domain|endpoint|region|header|algorithm|provider|prefix|timeout|rounds|issuer"
    r"|audience|method|limit|seconds|minutes|hours|days|in"
)
_NO_VALUE = re.compile(r"(?i:true|false|yes|no|on|off|null|none)|\d?|\$[A-Z_]+|\$[{(].*[})]|(\.\.?|~)/\S*")
_COMMON_WORD = re.compile(
    r"(?i)(password|secret|change[-_]?me|postgres(ql)?|mariadb|mongodb|rabbitmq|minioadmin|admin|example"
    r"|default|testing|development|production|localhost|placeholder|docker|x+)?\d{0,6}"
)


class Secret(NamedTuple):
    value: str
    name: str
    """Empty for a value that has none, such as a password inside a URL."""
    match: Match


def secrets_in(text: str) -> set[Secret]:
    assignments = [
        (name, value)
        for pattern in _ASSIGNMENTS
        for name, written in pattern.findall(text)
        for value in _spellings(written)
    ]
    named = {(name, value) for name, value in assignments if _is_secret(name, value)}
    logins = _URL_LOGIN.findall(text)
    # A password that is also the name of the user or the database is all over the project.
    public = {value for name, value in assignments if (name, value) not in named}
    public |= {user for user, password in logins if password}
    unnamed = {("", value) for value in _unnamed(text, logins) if not _NO_VALUE.fullmatch(value)}
    return {Secret(value, name, _match(value, public)) for name, value in named | unnamed}


def _spellings(written: str) -> set[str]:
    """Returns the value both as it is written and as a program gets it, with escapes resolved."""
    written = written.strip()
    if len(written) < 2 or written[0] not in "\"'`" or written[-1] != written[0]:
        return {re.split(r"(?:^|\s)#", written)[0].strip()}
    inside = written[1:-1]
    return {inside, re.sub(r"\\(.)", lambda escape: "\n" if escape[1] == "n" else escape[1], inside)}


def _is_secret(name: str, value: str) -> bool:
    words = [word.lower() for word in _WORDS_OF_A_NAME.findall(name)]
    # A private key is recognized by itself, so that its first and last lines stay readable.
    if not words or _NO_VALUE.fullmatch(value) or "PRIVATE KEY" in value:
        return False
    if "webhook" in words and value.startswith("https://"):
        return True
    if _DESCRIBES_A_SECRET.fullmatch(words[-1]):
        return False
    if any(map(_SECRET_WORD.fullmatch, words)) or _SECRET_KEY.search(" ".join(words)):
        return True
    is_public = "public" in words or "publishable" in words
    return not is_public and len(value) >= _SHORTEST_KEY and not _SECRET_IF_LONG.isdisjoint(words)


def _unnamed(text: str, logins: list[tuple[str, str]]) -> Iterator[str]:
    for user, password in logins:
        if password:
            yield from (password, unquote(password))
        if len(user) >= LONG and not user.isalpha() and password in ("", "x-oauth-basic"):
            yield user
    for body in _PRIVATE_KEY.findall(text):
        lines = body.replace("\\n", "\n").split()
        yield from (line for line in lines if len(line) >= _SHORTEST_WORD)
    yield from _ISSUED_TOKEN.findall(text)
    yield from _AUTHORIZATION.findall(text)
    if _ONLY_A_KEY.fullmatch(text.strip()):
        yield text.strip()


def _match(value: str, public: set[str]) -> Match:
    if len(value) >= LONG:
        return "anywhere"
    if len(value) < _SHORTEST_WORD or value in public or _COMMON_WORD.fullmatch(value):
        return "named"
    return "word"
