"""`python -m supervisor [--detach FD [--for-work] | --json]`.

With a descriptor, it reports there whether it started. `--for-work` says that a worker is needed soon.
"""

import os
import socket
import sys


def main() -> None:
    starter = None
    if sys.argv[1:2] == ["--detach"]:
        if os.fork():
            os._exit(0)
        starter = socket.socket(fileno=int(sys.argv[2]))
        starter.set_inheritable(False)
    from supervisor.main import run  # After the fork: the starter waits for the first process.

    run(starter, as_json="--json" in sys.argv, for_work="--for-work" in sys.argv)


if __name__ == "__main__":
    main()
