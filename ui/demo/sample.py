"""A small repository with one bug in it."""

import os
import subprocess
from pathlib import Path

BUGGY = "    return [total // people] * people\n"
FIXED = (
    "    share, left_over = divmod(total, people)\n"
    "    return [share + 1] * left_over + [share] * (people - left_over)\n"
)
_FILES = {
    ".gitignore": "__pycache__/\n",
    "README.md": "# Tally\n\nSplits a bill. Test with `python3 -m unittest`.\n",
    "tally.py": f'def split(total, people):\n    """Each share of a bill, in cents."""\n{BUGGY}',
    "test_tally.py": """\
import unittest

from tally import split


class SplitTest(unittest.TestCase):
    def test_an_even_bill(self):
        self.assertEqual(split(900, 3), [300, 300, 300])

    def test_no_cent_is_lost(self):
        self.assertEqual(sum(split(1000, 3)), 1000)
""",
}
_STEPS = (
    ("init", "-q", "-b", "main"),
    ("config", "user.name", "TinyHarness demo"),
    ("config", "user.email", "demo@example.invalid"),
    ("config", "commit.gpgsign", "false"),
    ("config", "core.hooksPath", os.devnull),
    ("add", "."),
    ("commit", "-qm", "Split a bill"),
)


def create(folder: Path) -> None:
    folder.mkdir()
    for name, text in _FILES.items():
        (folder / name).write_text(text)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    for step in _STEPS:
        subprocess.run(["git", *step], cwd=folder, env=environment, check=True)
