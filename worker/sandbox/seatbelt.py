"""The macOS sandbox. Untested on a Mac: the probe at start decides whether it is relied on."""

import ctypes
import json
from pathlib import Path

from protocol.sandbox import Policy

_DEVICES = ("/dev/null", "/dev/zero", "/dev/tty", "/dev/fd", "/dev/dtracehelper")


def profile(policy: Policy) -> str:
    """Among rules for one operation the last match wins, so longer paths come later.

    A rule for `file-read-data` would beat any for `file-read*`, so every rule here names the same operations.
    """
    rules = [
        "(version 1)",
        "(allow default)",
        "(deny file-write* network* signal appleevent-send lsopen)",
        "(allow signal (target same-sandbox))",
        *(f"(allow file-write* (subpath {_quote(device)}))" for device in _DEVICES),
        '(allow file-write* (literal "/dev/ptmx"))',
        # Only a terminal that was opened inside this sandbox has the extension.
        '(allow file-write* (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))',
    ]
    if policy.network:
        rules.append('(allow network* (remote ip "*:*") (local ip "*:*"))')
        rules.append('(allow network-outbound (literal "/private/var/run/mDNSResponder"))')
    by_path = dict.fromkeys(
        filter(None, (*policy.hidden, policy.home)), "(deny file-read-data file-write* {0})"
    )
    by_path |= dict.fromkeys(policy.read_only, "(allow file-read-data {0}) (deny file-write* {0})")
    by_path |= dict.fromkeys(policy.writable, "(allow file-read-data file-write* {0})")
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
