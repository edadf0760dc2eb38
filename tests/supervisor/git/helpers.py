import subprocess

from protocol import requests as q


def sh(desk, script, cwd=None):
    """As the user, at a shell of their own. It may fail."""
    return subprocess.run(
        ["sh", "-c", script], cwd=cwd or desk.repo, env=desk.env, capture_output=True, text=True
    )


def subjects(desk):
    return desk.git("log", "--reverse", "--topo-order", "--format=%s", f"trunk..{desk.branch}").splitlines()


def typed(desk, line, state="completed"):
    desk.command(line)
    return desk.wait(state)


def resolve(desk, choice, *paths, state="completed"):
    return desk.change(q.ResolveConflict, choice, paths, state=state)


def git_state(desk):
    """All that undo must bring back, down to the commit and any operation that has stopped."""
    status = sh(desk, "git status; git rev-parse HEAD", desk.work).stdout
    return desk.everything(), desk.git("rev-parse", desk.branch), status


def prune(desk):
    desk.git("reflog", "expire", "--expire=now", "--expire-unreachable=now", "--all")
    desk.git("gc", "-q", "--prune=now")
