"""Branch coverage of forked processes, for `scripts/test --coverage`.

coverage.py saves to a file of its own when a process exits. A confined worker cannot create that file, and
workers and gateways are ended by SIGKILL. So each process opens its file before it is confined, and the
supervisor has a child save before it kills that child.
"""

import contextlib
import json
import os
import signal
import sys
import time
from pathlib import Path

VARIABLES = {
    name: os.environ[name] for name in ("COVERAGE_PROCESS_START", "COVERAGE_FILE") if name in os.environ
}
"""With these, coverage.py measures a Python process from its start."""
SAVE_SECONDS = 5


def instruments():
    if "COVERAGE_PROCESS_START" not in VARIABLES:
        return []
    folder = os.path.dirname(VARIABLES["COVERAGE_FILE"])
    return [[f"{__name__}:measure", VARIABLES["COVERAGE_PROCESS_START"], folder]]


def save_the_imports():
    """A fork server saves what it has run, so that its children need not."""
    if "coverage" in sys.modules and (running := sys.modules["coverage"].Coverage.current()):
        running.stop()
        running.save()


def measure(role, config, folder):
    if role == "worker.sandbox.runner":  # It does its work in a fork, in namespaces of its own.
        return
    import coverage

    running = coverage.Coverage(data_file=None, config_file=config)
    pid = os.getpid()
    unsaved = []

    def save(*_):
        if os.getpid() != pid or not unsaved:
            return
        with unsaved.pop() as file:
            data = running.get_data()
            file.write(json.dumps({name: data.arcs(name) for name in data.measured_files()}) + "\n")

    def save_and_exit(code, real_exit=os._exit):
        save()
        real_exit(code)

    def let_save_and_kill(group, number, real_kill=os.killpg):
        _ask_to_save(folder, group)
        real_kill(group, number)

    signal.signal(signal.SIGUSR2, save)
    unsaved.append(_file_of(folder, pid).open("w"))
    os._exit = save_and_exit
    if role == "supervisor":
        os.killpg = let_save_and_kill
    running.start()


def _file_of(folder, pid):
    """The start time tells apart two processes that had the same id."""
    started = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
    return Path(folder, f"{pid}-{started}.arcs")


def _ask_to_save(folder, pid):
    deadline = time.monotonic() + SAVE_SECONDS
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # It is not measured, or has gone.
        while not _file_of(folder, pid).read_bytes().endswith(b"\n") and time.monotonic() < deadline:
            os.kill(pid, signal.SIGUSR2)
            time.sleep(0.01)


def _convert(data_file):
    """Writes what the forked processes saved as one data file, which `coverage combine` picks up."""
    import coverage

    files = list(Path(data_file).parent.glob("*.arcs"))
    arcs = {}
    lost = 0
    for file in files:
        text = file.read_text()
        if text.endswith("\n"):
            for name, taken in json.loads(text).items():
                arcs.setdefault(name, set()).update(map(tuple, taken))
        else:
            lost += 1
        file.unlink()
    data = coverage.CoverageData(data_file, suffix="forked")
    data.add_arcs(arcs)
    data.write()
    print(f"Of {len(files)} forked processes, {lost} were killed before they could save their coverage.")


if __name__ == "__main__":
    _convert(VARIABLES["COVERAGE_FILE"])
