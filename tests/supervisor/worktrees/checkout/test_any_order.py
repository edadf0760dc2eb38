"""Whatever the order of steps, no edit is lost, and none of the user's is committed for them."""

import os
import random

import pytest

from protocol import requests as q
from protocol.errors import Refusal
from tests.supervisor.git.helpers import sh
from tests.supervisor.worktrees.checkout.helpers import lines, start

STEPS = 14


class Story:
    """Each side has lines of its own, so nothing conflicts."""

    def __init__(self, desk, seed):
        self.desk = desk
        self.chance = random.Random(seed)
        self.words = {}
        self.notes = []
        self.step = 0

    def _edit(self, side, numbers):
        self.step += 1
        number = self.chance.choice(numbers)
        self.words[number] = f"{side}{self.step}"
        return f"sed -i '{number + 1}s/.*/{self.words[number]}/' a"

    def the_user_edits(self):
        sh(self.desk, self._edit("mine", (2, 12, 22)))

    def the_user_takes_a_note(self):
        self.notes.append(f"mine, noted {len(self.notes)}")
        sh(self.desk, f"echo {self.notes[-1]} >> notes")

    def the_user_commits(self):
        sh(self.desk, "git add -A; git commit -m 'By the user'")

    def the_agent_edits(self):
        self.desk.shell(self._edit("theirs", (7, 17, 27)))

    def the_agent_commits_everything(self):
        self.desk.shell(self._edit("theirs", (7, 17, 27)) + "; git add -A; git commit -qm All")

    def the_agent_edits_and_is_undone(self):
        words = dict(self.words)
        self.the_agent_edits()
        self.desk.do(q.Undo)
        self.words = words

    def apply(self):
        self.desk.do(q.Apply)

    def apply_and_undo(self):
        if self.desk.do(q.Apply).paths:
            self.desk.do(q.Apply, undo=True)

    def switch_live(self):
        self.desk.do(q.SetLive, not self.desk.show().live)

    def update(self):
        self._unless_it_conflicts(q.UpdateFromSource)

    def merge(self):
        self._unless_it_conflicts(q.Merge, style=self.chance.choice(["merge", "rebase", "squash"]))

    def _unless_it_conflicts(self, request, **fields):
        """To Git, an applied edit that the user has committed can conflict with the session's later one."""
        try:
            self.desk.do(request, **fields)
        except Refusal as refusal:
            print(refusal.message)
            if refusal.code != "conflict":
                raise


ACTIONS = [name for name in vars(Story) if not name.startswith("_")]


@pytest.mark.parametrize("seed", range(int(os.environ.get("TINYHARNESS_TEST_SEEDS", "4"))))
def test_no_order_of_steps_loses_an_edit_or_commits_the_users(desk, seed):
    story = Story(desk, seed)
    story.the_user_edits()
    story.the_user_takes_a_note()
    start(desk)
    for action in story.chance.choices(ACTIONS, k=STEPS):
        print(action)
        getattr(story, action)()
    story.apply()
    assert (desk.repo / "a").read_text() == lines(**{word: number for number, word in story.words.items()})
    assert (desk.repo / "notes").read_text().splitlines() == story.notes
    others = desk.git("log", "-p", "--first-parent", "-m", "--invert-grep", "--grep=By the user", "trunk")
    assert [line for line in others.splitlines() if line.startswith(("+mine", "-mine"))] == []
