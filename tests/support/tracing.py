"""strace, attached to one of our own processes: to watch its system calls, or to make one fail."""

import contextlib
import subprocess

from tests.support.needs import program


@contextlib.contextmanager
def traced(process, output, *options):
    command = [program("strace"), "-f", "-o", output, *options, "-p", str(process.pid)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
        try:
            assert "attached" in tracer.stderr.readline()
            yield
        finally:
            tracer.terminate()
            tracer.communicate()
