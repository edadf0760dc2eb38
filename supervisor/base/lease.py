"""The single-writer lease: a lock that the kernel holds for exactly as long as the supervisor lives."""

import fcntl
import os
import time

from protocol.errors import Code, Refusal
from protocol.home import Home
from supervisor.base.storage import replace_file, writing_to


def take_lease(home: Home) -> int:
    """Returns this supervisor's generation. The descriptor is left open on purpose."""
    with writing_to(home.state):
        home.create()
        # The folder, not a file in it: a lock file could be deleted and locked a second time.
        descriptor = os.open(home.run, os.O_RDONLY)
        os.fchmod(descriptor, 0o700)
        # A client that asks whether the lease is free holds it for an instant.
        if not any(_try_lock(descriptor, pause) for pause in (0, 0.01, 0.05)):
            raise Refusal(
                Code.ALREADY_RUNNING, "TinyHarness is already running. End it with `tinyharness stop`."
            )
        counter = home.run / "generation"
        generation = int(counter.read_text()) + 1 if counter.exists() else 1
    replace_file(counter, b"%d\n" % generation)
    return generation


def _try_lock(descriptor: int, pause: float) -> bool:
    time.sleep(pause)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
