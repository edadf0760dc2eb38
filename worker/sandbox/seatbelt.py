"""The macOS sandbox. Untested on a Mac: the probe at start decides whether it is relied on."""

import ctypes
import json
from pathlib import Path

from protocol.sandbox import Policy

_DEVICES = ("/dev/null", "/dev/zero", "/dev/tty", "/dev/fd", "/dev/dtracehelper")


def profile(policy: Policy) -> str:
    """The last rule that matches wins, so longer paths come later."""
    rules = [
        "(version 1)",
        "(allow default)",
        "(deny file-write* network* signal appleevent-send lsopen)",
        "(allow signal (target same-sandbox))",
        *(f"(allow file-write* (subpath {_quote(device)}))" for device in _DEVICES),
    ]
    if policy.network:
        rules.append('(allow network* (remote ip "*:*") (local ip "*:*"))')
        rules.append('(allow network-outbound (literal "/private/var/run/mDNSResponder"))')
    by_path = dict.fromkeys(policy.hidden, "(deny file-read-data file-write* {0})")
    by_path |= dict.fromkeys(policy.read_only, "(allow file-read* {0}) (deny file-write* {0})")
    by_path |= dict.fromkeys(policy.writable, "(allow file-read* file-write* {0})")
    for path in sorted(by_path, key=lambda path: len(Path(path).parts)):
        rules.append(by_path[path].format(f"(subpath {_quote(path)})"))
    return "\n".join(rules)


def _quote(path: str) -> str:
    return json.dumps(path, ensure_ascii=False)


def restrict(policy: Policy) -> None:
    problem = ctypes.c_char_p()
    system = ctypes.CDLL("/usr/lib/libSystem.dylib")
    if system.sandbox_init(profile(policy).encode(), ctypes.c_uint64(0), ctypes.byref(problem)):
        raise OSError(f"sandbox_init: {problem.value!r}")
