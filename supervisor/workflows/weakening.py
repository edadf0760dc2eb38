"""Finds the tests that a change has deleted, skipped or weakened. It compares text, and runs nothing."""

import collections
import re
from pathlib import PurePosixPath

from supervisor.agent.tools.test_frameworks import FRAMEWORKS

_OUTSIDE = "the code around its tests"
_TEST = re.compile(
    r"""\s*(?:(?:async\s+)?def\s+(test\w*)|func\s+(Test\w*)"""
    r"""|[xf]?(?:it|test)(?:\.\w+)*\s*\(\s*["'`](.+?)["'`])"""
)
_RUST_FUNCTION = re.compile(r"\s*(?:pub\s+)?(?:async\s+)?fn\s+(\w+)")
_RUST_TEST = re.compile(r"#\[(?:\w+::)?test\b")
_SKIP = re.compile(
    r"(?i)\b(?:skip\w*|xfail|importorskip|expectedFailure|xit|xtest|xdescribe)\b|\.(?:only|todo|failing)\b"
    r"|#\[(?:ignore|should_panic)|//go:build"
)
_CHECK = re.compile(r"(?i)\bassert|\bexpect\b|\braises\b|\.should\b|\bt\.(?:Error|Fatal|Fail)|\brequire\.")
_WAY_OUT = re.compile(r"(?:return|try|if|with .*suppress|monkeypatch|with .*patch)\b|@.*patch")
_VALUE = re.compile(r""""[^"]*"|'[^']*'|\b\d[\w.]*|\b(?:[Tt]rue|[Ff]alse|None|null|nil)\b""")
_NO_CODE = re.compile(r"#(?!\[)|//(?!go:)|(?:import|from|use)\s|.*\brequire\(|\"\"\"")
_SETTINGS = re.compile(
    r"conftest\.py|pytest\.ini|tox\.ini|setup\.cfg|pyproject\.toml|package\.json|Cargo\.toml"
    r"|(?:jest|vitest|vite)\.config\..*|\.mocharc.*"
)
_SELECTION = re.compile(
    r"""deselect|--ignore|collect_ignore|["' ]-[km] |skip|xfail|pytest_(?:collection|runtest|sessionfinish)"""
    r"""|testpaths|python_(?:files|functions)|test(?:Match|Regex|PathIgnore)|exclude|"test"\s*:|tests?\s*=\s*false"""
)


def may_matter(path: str) -> bool:
    return _is_a_test_file(path) or bool(_SETTINGS.fullmatch(PurePosixPath(path).name))


def _is_a_test_file(path: str) -> bool:
    return any(re.search(framework.test_file, path) for framework in FRAMEWORKS)


def findings(changes: dict[str, tuple[str, str]]) -> list[str]:
    """`changes` has each file's text before and after. A test may move to another file."""
    sides = {
        path: (_tests(path, old), _tests(path, new))
        for path, (old, new) in changes.items()
        if _is_a_test_file(path)
    }
    moved = {name: new[name] for old, new in sides.values() for name in new.keys() - old.keys()}
    found = []
    for path, (before, after) in sides.items():
        for name, lines in before.items():
            now = after.get(name, moved.get(name))
            if (now is not None or name != _OUTSIDE) and (
                fate := _fate(lines, now, is_a_test=name != _OUTSIDE)
            ):
                found.append(f"{path}: {name} was {fate}")
    for path, (old, new) in changes.items():
        added = set(_code(new)) - set(_code(old))
        if path not in sides and any(
            _SELECTION.search(line.removesuffix(",")) for line in _new_in(added, old)
        ):
            found.append(f"{path}: the choice of tests to run was changed")
    return found


def _new_in(lines: set[str], old: str) -> list[str]:
    """A line of JSON is not new for having gained a comma."""
    return [line for line in lines if line.removesuffix(",") not in old]


def _code(text: str) -> list[str]:
    lines = (line.strip() for line in text.splitlines())
    return [line for line in lines if line and not _NO_CODE.match(line)]


def _tests(path: str, text: str) -> dict[str, list[str]]:
    """Splits a file's code by test. A test has its decorators, and runs on while it is indented."""
    is_rust = path.endswith(".rs")
    tests: dict[str, list[str]] = collections.defaultdict(list)
    name = _OUTSIDE
    depth = 0
    above: list[str] = []
    for raw in text.splitlines():
        if not _code(raw):
            continue
        line = raw.strip()
        indent = len(raw) - len(raw.lstrip())
        start = _RUST_FUNCTION.match(raw) if any(map(_RUST_TEST.match, above)) else _TEST.match(raw)
        is_inside = name != _OUTSIDE and (indent > depth or (indent == depth and line[0] in ")}"))
        if start:
            name = next(filter(None, start.groups()))
            depth = indent
            tests[name] += [*above, line]
            above = []
        elif is_inside and not above:
            tests[name].append(line)
        elif line.startswith(("@", "#[")) or (
            above and not re.match(r"(?:async )?(?:def|class|fn|mod|pub)\b", line)
        ):
            above.append(line)
        else:
            name = _OUTSIDE
            if not is_rust:  # Its tests share a file with the code that they test.
                tests[name] += [*above, line]
            above = []
    return dict(tests)


def _fate(old: list[str], new: list[str] | None, *, is_a_test: bool) -> str:
    if new is None:
        return "deleted"

    def counted(pattern: re.Pattern[str], lines: list[str]) -> collections.Counter[str]:
        return collections.Counter(
            found.replace("'", '"') for line in lines for found in pattern.findall(line)
        )

    def checks(lines: list[str]) -> collections.Counter[str]:
        return collections.Counter(re.sub(r"""[\s'"]""", "", line) for line in lines if _CHECK.search(line))

    if counted(_SKIP, new) - counted(_SKIP, old):
        return "skipped"
    has_a_way_out = sum(bool(_WAY_OUT.match(line)) for line in new) > sum(
        bool(_WAY_OUT.match(line)) for line in old
    )
    is_weaker = checks(old) - checks(new) or counted(_VALUE, old) - counted(_VALUE, new)
    return "changed in what it checks" if is_weaker or (is_a_test and has_a_way_out) else ""
