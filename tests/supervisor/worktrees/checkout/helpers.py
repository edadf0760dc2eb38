from protocol import requests as q
from tests.supervisor.git.helpers import sh
from tests.support.desk import put, snapshot
from tests.support.model import edits

LINES = "".join(f"line {number}\n" for number in range(30))


def start(desk, folder="", **options):
    return desk.attend(desk.ask(q.NewSession(str(desk.repo / folder), **options)))


def lines(**changed):
    """The lines, with each named word in place of the line of that number."""
    text = LINES
    for word, number in changed.items():
        text = text.replace(f"line {number}\n", f"{word}\n")
    return text


def user_edits(desk, number, word):
    put(desk.repo / "a", (desk.repo / "a").read_text().replace(f"line {number}\n", f"{word}\n"))


def agent_edits(number, word):
    return edits("a", f"line {number}\n", f"{word}\n")


def checkout(desk):
    """All that the user would notice in their checkout."""
    in_git = sh(desk, "git rev-parse HEAD; git ls-files -s; git stash list").stdout
    return snapshot(desk.repo), in_git


def status(desk, folder=None):
    return sh(desk, "git status --porcelain -uall", folder).stdout.splitlines()


def history(desk, branch="trunk"):
    """Every line that any commit of the branch holds."""
    return desk.git("log", "-p", "-m", "--format=", branch)
