"""What a test needs from the machine. Elsewhere a lack is a skip with its reason; in CI it is a failure."""

import os
import shutil

import pytest


def need(holds, what):
    if not holds:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    need(found, f"{names[0]} on PATH")
    return found
