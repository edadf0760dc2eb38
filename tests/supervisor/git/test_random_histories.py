"""Random Git work by the user and the agent, played beside plain Git in a second repository."""

import random

import pytest

from protocol import requests as q
from tests.supervisor.git.helpers import prune, sh
from tests.support.desk import refused
from tests.support.model import runs

FILES = dict.fromkeys("abcd", "base\n")
STEPS = 9


class Game:
    """`plain` is the user's checkout as Git alone would have it, and `topic` stands for the worktree."""

    def __init__(self, desk, seed):
        self.desk = desk.open(FILES)
        self.random = random.Random(seed)
        self.plain, self.topic = desk.root / "plain", desk.root / "topic"
        self.played = []
        self.users_commits = set()
        sh(desk, f"git clone -q . {self.plain} && git -C {self.plain} worktree add -qb topic {self.topic}")

    def edit(self):
        name, step = self.random.choice("abcdef"), len(self.played)
        changes = [f"echo {step} > {name}"] * 3 + [f"rm -f {name}", f"printf '{step}\\0' > {name}"]
        return f"{self.random.choice(changes)}; echo {step} > new{step}"

    def commit(self):
        return f"{self.edit()}; git add -A; git commit -qm {len(self.played)}"

    def the_user_commits(self):
        script = self.commit()
        for checkout in (self.desk.repo, self.plain):
            sh(self.desk, script, checkout)
        self.users_commits.add(self.desk.git("rev-parse", "trunk"))

    def the_user_commits_in_the_worktree(self):
        script = self.commit()
        for checkout in (self.desk.work, self.topic):
            sh(self.desk, script, checkout)
        self.users_commits.add(self.desk.git("rev-parse", self.desk.branch))

    def the_user_stashes(self):
        sh(self.desk, f"{self.edit()}; git stash -u")
        self.users_commits.add(self.desk.git("rev-parse", "stash"))

    def the_agent_works(self):
        script = self.random.choice(
            [
                self.edit(),
                self.commit(),
                f"{self.commit()}; {self.edit()}; git commit -qa --amend --no-edit",
                f"{self.commit()}; git reset -q HEAD~",
                f"{self.edit()}; git stash -qu; git stash pop -q",
                "git rebase trunk || git rebase --abort",
                "git merge --no-edit trunk || git merge --abort",
            ]
        )
        self.played.append(script)
        self.desk.turn(runs(script))
        sh(self.desk, f"{script}; git add -A; git commit -qm Rest", self.topic)

    def a_turn_is_undone(self):
        self.desk.turn(runs(f"{self.commit()}; git rebase trunk || git rebase --abort"))
        self.desk.do(q.Undo)

    def the_session_is_updated(self):
        side, is_by_hand = self.random.choice(["ours", "theirs"]), self.random.random() < 0.5
        if is_by_hand:
            sh(self.desk, "git merge --no-edit trunk", self.desk.work)
        else:
            self.desk.do(q.UpdateFromSource, by_hand=True)
        has_stopped = sh(self.desk, "git merge --no-edit trunk", self.topic).returncode != 0
        assert (self.desk.show().conflict is not None) == has_stopped
        if has_stopped:
            self.desk.change(q.ResolveConflict, side, state="completed")
            take = f"git checkout --{side} $name && git add $name || git rm -f $name"
            unmerged = "$(git diff --name-only --diff-filter=U)"
            sh(self.desk, f"for name in {unmerged}; do {take}; done; git commit --no-edit", self.topic)

    def the_session_is_merged(self):
        if sh(self.desk, "git merge --no-edit topic", self.plain).returncode == 0:
            self.desk.do(q.Merge)
        else:
            sh(self.desk, "git merge --abort", self.plain)
            with refused("conflict"):
                self.desk.do(q.Merge)

    def play(self, move):
        self.played.append(move.__name__)
        move()
        for ours, plain in ((self.desk.repo, self.plain), (self.desk.work, self.topic)):
            state = "git ls-tree -r HEAD; git status --porcelain"
            assert sh(self.desk, state, ours).stdout == sh(self.desk, state, plain).stdout, self.played


@pytest.mark.parametrize("seed", range(4))
def test_the_target_ends_as_plain_git_would_leave_it_and_nothing_of_the_users_is_lost(desk, seed):
    game = Game(desk, seed)
    moves = [game.the_user_commits, game.the_agent_works] * 3
    moves += [game.the_user_commits_in_the_worktree, game.the_user_stashes, game.a_turn_is_undone]
    moves += [game.the_session_is_updated, game.the_session_is_merged]
    for _ in range(STEPS):
        game.play(game.random.choice(moves))
    game.play(game.the_session_is_updated)
    game.play(game.the_session_is_merged)

    stashes = desk.git("stash", "list", "--format=%H").split()
    reachable = set(desk.git("rev-list", "--all", *stashes).split())
    assert game.users_commits <= reachable, game.played
    prune(desk)
    desk.assert_sound()
