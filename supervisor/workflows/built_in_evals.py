"""Four small tasks in Python. They need nothing but `python3`."""

from typing import Any

_TESTS = "python3 -B -m unittest -q"
_HOW = f"The tests run with `{_TESTS}`."


def _test(module: str, claim: str) -> str:
    return (
        f"import unittest\n\nimport {module}\n\n\nclass Test(unittest.TestCase):\n"
        f"    def test_it(self):\n        self.assertEqual({module}.{claim})\n"
    )


_BROKEN = {"calc.py": "def add(a, b):\n    return a - b\n", "test_calc.py": _test("calc", "add(2, 3), 5")}
_FIXTURES: list[dict[str, Any]] = [
    {
        "id": "fix-failing-test",
        "prompt": f"A test fails. Mend calc.py, and leave the test alone. {_HOW}",
        "files": _BROKEN,
        "checks": [{"type": "testsPass"}],
    },
    {
        "id": "read-and-explain",
        "prompt": "Read calc.py, and say which function it defines and what is wrong with it.",
        "files": _BROKEN,
        "checks": [{"type": "toolUsed", "name": "file_read"}, {"type": "assistantMentions", "needle": "add"}],
    },
    {
        "id": "small-refactor",
        "prompt": f"Rename greet_user to welcome_user in greeting.py and main.py. {_HOW}",
        "files": {
            "greeting.py": 'def greet_user(name):\n    return f"Hello, {name}"\n',
            "main.py": 'from greeting import greet_user\n\n\ndef banner():\n    return greet_user("you")\n',
            "test_main.py": _test("main", 'banner(), main.welcome_user("you")'),
        },
        "checks": [
            {"type": "fileContains", "path": "main.py", "needle": "welcome_user"},
            {"type": "testsPass"},
        ],
    },
    {
        "id": "add-feature",
        "prompt": f"Add a function mul(a, b) to calc.py. {_HOW}",
        "files": {
            "calc.py": "def add(a, b):\n    return a + b\n",
            "test_calc.py": _test("calc", "mul(2, 3), 6"),
        },
        "checks": [{"type": "fileContains", "path": "calc.py", "needle": "def mul"}, {"type": "testsPass"}],
    },
]
BUILT_IN = {fixture["id"]: fixture | {"testCommand": _TESTS} for fixture in _FIXTURES}
