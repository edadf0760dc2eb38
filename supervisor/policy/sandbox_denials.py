"""Telling a failure that the sandbox caused from an ordinary one. It goes by the output, so it only hints."""

import re
from typing import Any

from supervisor.policy import programs, shell

_NO_NETWORK = re.compile(
    r"(?i)network is unreachable|name resolution|could(n't| not) resolve"
    r"|name or service not known|no such host"
    r"|\b(EAI_AGAIN|ENOTFOUND|ENETUNREACH)\b|failed to (establish a new connection|lookup address)|dns error"
    # The machine's own servers are not on the sandbox's loopback.
    r"|connection refused|\bECONNREFUSED\b"
    # Where there are no sockets at all.
    r"|(socket|connect|listen|urlopen)[\s\S]{0,200}(operation not permitted|\bEPERM\b)"
)
_NO_WRITING = re.compile(r"(?i)read-only file system|\bEROFS\b|permission denied|\bEACCES\b")
_NO_SIGNING = re.compile(r"(?i)failed to sign|failed to write commit object|couldn't load public key")
_NO_PROCESSES = re.compile(r"(?i)fork.{0,200}resource temporarily unavailable|BlockingIOError: \[Errno 11\]")
_NO_READING = re.compile(
    r"(?i)no such file|not found|cannot (find|open|access)|permission denied|not permitted|ENOENT"
)
_DENIED = re.compile(
    r"(?i)no such file|permission denied|not permitted|read-only file system|command not found"
)
_FILTER_FAILED = re.compile(r"(?i)(clean|smudge) filter .{0,200}failed|external filter .{0,400}failed")
_SET_IDENTITY = "Set user.name and user.email with `git config --global`, then try again."
_GIT_ADVICE = {
    "Please tell me who you are": _SET_IDENTITY,
    "no email was given": _SET_IDENTITY,
    ".lock': File exists": "Another Git is at work. Wait for it; if it has died, delete that lock file.",
}
_PATHS_CHECKED = 20

OPEN_FOR_A_FILTER = 'Open what the filter reads, with "read:FOLDER" under rules.allow in config.json'

NO_LOOPBACK = "This sandbox has no loopback of its own. A server needs network: true, and so do its clients."

HIDDEN_AT_HOME = (
    "Commands cannot see {}: of the user's home folder, they see only the project and its toolchains. "
    "If it is needed, call this again with that path or its folder in `reads`."
)


def unreadable_paths(output: str, home: str) -> list[str]:
    lines = filter(_NO_READING.search, output.splitlines())
    found = [path for line in lines for path in re.findall(rf"{re.escape(home)}/[^\s'\"`:,)]+", line)]
    return found[:_PATHS_CHECKED]


def may_hide_a_failure(command: str) -> bool:
    """A line ends as its last command does, as in `npm install | tail`. Showing a log is no failure."""
    line = shell.parse(command)
    return not line.is_single and not (line.understood and all(map(programs.only_looks, line.commands)))


def explain_no_network(output: str) -> dict[str, Any]:
    if not _NO_NETWORK.search(output):
        return {}
    hint = (
        "This command had no network, nor the user's own servers on this machine. "
        "If it needs them, call it again with network: true."
    )
    return {"sandbox": hint, "needsNetwork": True}


def explain(output: str, *, offline: bool) -> dict[str, Any]:
    """Returns the hints to add to the result of a command that failed."""
    if offline and (hint := explain_no_network(output)):
        return hint
    if _NO_WRITING.search(output):
        return {
            "sandbox": "Commands can write only in the workspace and $TMPDIR, and cannot read credentials."
        }
    if _NO_PROCESSES.search(output):
        return {"sandbox": "The sandbox limits the number of processes."}
    return {}


def explain_commit(output: str, session: str, home: str | None, *, offline: bool) -> str:
    if _NO_SIGNING.search(output):
        remedy = "List the project under commit.signingAgent in config.json"
    elif offline and _NO_NETWORK.search(output):
        remedy = "List the project under commit.network in config.json"
    elif _FILTER_FAILED.search(output):
        remedy = OPEN_FOR_A_FILTER
    elif _NO_WRITING.search(output):
        remedy = "Keep the hook's writes inside the worktree"
    elif home and unreadable_paths(output, home):
        remedy = 'Open the folder that the hook reads, with "read:FOLDER" under rules.allow in config.json'
    else:
        return ""
    return sandbox_advice(remedy, session)


def sandbox_advice(remedy: str, session: str) -> str:
    return f"\nThe sandbox may be why. {remedy}, or run `tinyharness commit {session} --unconfined`."


def is_denied(output: str) -> bool:
    return _DENIED.search(output) is not None


def explain_git(output: str) -> str:
    """Returns advice for a Git error that has nothing to do with the sandbox, or ""."""
    return next((f"\n{advice}" for sign, advice in _GIT_ADVICE.items() if sign in output), "")
