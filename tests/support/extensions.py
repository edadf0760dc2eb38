import json
import shlex
import sys
from pathlib import Path


def orchard(era="legacy", **more):
    """Its code is on the command line, since the checkout may be somewhere that the sandbox covers."""
    code = Path(__file__).with_name("orchard_server.py").read_text()
    return {"command": sys.executable, "args": ["-IS", "-c", code, era], **more}


def hook(command, matcher=None, **more):
    return [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}]


def prints(**said):
    return f"printf %s {shlex.quote(json.dumps(said))}"


def notices(turn):
    return [aside.text for aside in turn.asides if aside.voice == "notice"]
