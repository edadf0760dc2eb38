"""Finds the tests that a change has deleted, skipped or altered. It compares text, and runs nothing.

Text cannot tell a weaker test from a corrected one, so every change to what a test had is named.
"""

import collections
import difflib
import re
from pathlib import PurePosixPath

from supervisor.agent.tools.test_frameworks import FRAMEWORKS

_OUTSIDE = "what the tests rely on"
_TEST = re.compile(
    r"""\s*(?:(?:async\s+)?def\s+(test\w*)|func\s+(Test\w*)"""
    r"""|[xf]?(?:it|test)(?:\.\w+)*\s*\(\s*["'`](.+?)["'`])"""
)
_DEFINITION = re.compile(r"(?:async )?(?:def|class|fn|mod|pub)\b")
_RUST_FUNCTION = re.compile(r"\s*(?:pub\s+)?(?:async\s+)?fn\s+(\w+)")
_RUST_TEST = re.compile(r"#\[(?:\w+::)?test\b")
_SKIP = re.compile(
    r"(?i)\b(?:skip\w*|xfail|importorskip|expectedFailure|xit|xtest|xdescribe)\b|\.(?:only|todo|failing)\b"
    r"|#\[(?:ignore|should_panic)|//go:build|collect_ignore|pytest_(?:collection|runtest|sessionfinish)"
)
_CHECK = re.compile(r"(?:self\.)?assert|expect\(|require\.")
_STAND_IN = re.compile(r"(?i)patch|mock|autouse")
_NO_CODE = re.compile(r'#(?!\[)|//(?!go:)|(?:import|from|use)\s|.*\brequire\(|"""')
_TEST_FOLDERS = frozenset(("test", "tests", "spec", "testdata", "__tests__", "__snapshots__", "__mocks__"))
_SETTINGS = re.compile(
    r"pytest\.ini|tox\.ini|setup\.cfg|pyproject\.toml|package\.json|Cargo\.toml"
    r"|(?:jest|vitest)\.config\..*|\.mocharc.*"
)
_SELECTION = re.compile(
    r"""--deselect|--ignore|["' ]-[km] |python_(?:files|functions)|norecursedirs"""
    r"""|test(?:Match|Regex|PathIgnore)|exclude\s*:|"test"\s*:|tests?\s*=\s*false"""
)


def may_matter(path: str) -> bool:
    return _is_part_of_the_tests(path) or bool(_SETTINGS.fullmatch(PurePosixPath(path).name))


def _is_part_of_the_tests(path: str) -> bool:
    *folders, name = path.split("/")
    is_support = name == "conftest.py" or not (_TEST_FOLDERS.isdisjoint(folders) or name.endswith(".pyc"))
    return is_support or any(re.search(framework.test_file, path) for framework in FRAMEWORKS)


def findings(changes: dict[str, tuple[str, str]]) -> list[str]:
    """`changes` has each file's text before and after. A test may move to another file."""
    sides = {
        path: (_tests(path, old), _tests(path, new))
        for path, (old, new) in changes.items()
        if _is_part_of_the_tests(path)
    }
    added = {name: new[name] for old, new in sides.values() for name in new.keys() - old.keys()}
    all_support = [line for _, new in sides.values() for line in new[_OUTSIDE]]
    found = []
    for path, (before, after) in sides.items():
        is_new_test_file = not changes[path][0] and not path.endswith("conftest.py")
        tests = (name for name in before if name != _OUTSIDE)
        fates = {name: _fate(before[name], after.get(name, added.get(name))) for name in tests}
        fates[_OUTSIDE] = (
            "" if is_new_test_file else _fate_of_support(before[_OUTSIDE], after[_OUTSIDE], all_support)
        )
        found += [f"{path}: {name} was {fate}" for name, fate in fates.items() if fate]
    for path, (old, new) in changes.items():
        new_lines = (line for line in _code(new) if line.removesuffix(",") not in old)
        if path not in sides and any(map(_SELECTION.search, new_lines)):
            found.append(f"{path}: the choice of tests to run was changed")
    return found


def _code(text: str) -> list[str]:
    lines = (line.strip() for line in text.splitlines())
    return [line for line in lines if line and not _NO_CODE.match(line)]


def _tests(path: str, text: str) -> dict[str, list[str]]:
    """Splits a file's code by test. A test has its decorators, and runs on while it is indented."""
    if path.endswith(".rs") and _TEST_FOLDERS.isdisjoint(path.split("/")):
        text = text.partition("#[cfg(test)]")[2]  # What comes before is the code under test.
    tests: dict[str, list[str]] = {_OUTSIDE: []}
    name = _OUTSIDE
    depth = 0
    above: list[str] = []
    for raw in filter(_code, text.splitlines()):
        line = raw.strip()
        indent = len(raw) - len(raw.lstrip())
        start = _RUST_FUNCTION.match(raw) if any(map(_RUST_TEST.match, above)) else _TEST.match(raw)
        is_inside = name != _OUTSIDE and (indent > depth or (indent == depth and line[0] in ")}"))
        is_decorator = line.startswith(("@", "#[")) or (above and not _DEFINITION.match(line))
        if start:
            name = next(filter(None, start.groups()))
            depth = indent
        elif is_decorator and (above or not is_inside):
            above.append(line)
            continue
        elif not is_inside:
            name = _OUTSIDE
        tests.setdefault(name, []).extend([*above, line])
        above = []
    tests[_OUTSIDE] += above
    return tests


def _bare(text: str) -> str:
    """Drops what a formatter may change."""
    return re.sub(r",(?=[)\]}]|$)", "", re.sub(r"\s", "", text).replace("'", '"'))


def _gains(pattern: re.Pattern[str], old: list[str], new: list[str]) -> bool:
    before, after = (collections.Counter(pattern.findall("\n".join(lines))) for lines in (old, new))
    return bool(after - before)


def _fate(old: list[str], new: list[str] | None) -> str:
    """A test may only gain assertions."""
    if new is None:
        return "deleted"
    if _gains(_SKIP, old, new):
        return "skipped"
    if _bare("".join(old)) == _bare("".join(new)):
        return ""
    steps = difflib.SequenceMatcher(
        None, list(map(_bare, old)), list(map(_bare, new)), autojunk=False
    ).get_opcodes()
    is_kept = all(
        tag == "equal" or (tag == "insert" and all(map(_CHECK.match, new[start:end])))
        for tag, _, _, start, end in steps
    )
    return "" if is_kept else "changed"


def _fate_of_support(old: list[str], new: list[str], anywhere: list[str]) -> str:
    """Fixtures, helpers and expected data may grow or move, and nothing else."""
    if _gains(_SKIP, old, new):
        return "skipped"
    is_the_same = _bare("".join(old)) == _bare("".join(new))
    has_lost = collections.Counter(map(_bare, old)) - collections.Counter(map(_bare, anywhere))
    return "changed" if not is_the_same and (has_lost or _gains(_STAND_IN, old, new)) else ""
