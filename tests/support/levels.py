"""Instruments that make a supervisor settle for a weaker sandbox than the machine could give."""

import tempfile

from protocol.sandbox import Findings
from protocol.views import SandboxView
from supervisor.processes.children import inherit, python_module
from supervisor.sandbox import detection


def settle_for(_role, level):
    async def probe(children, scratch):
        if level == "none":
            return SandboxView(level="none", summary="Unconfined.", enforced=Findings())
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            done = await children.run(python_module("worker.sandbox.probe", level, folder), inherit())
        return detection.describe(level, done.output)

    detection.probe = probe
