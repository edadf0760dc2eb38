"""Hooks can run what the model wrote, so they are confined too."""

import contextlib
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from protocol import requests as q
from tests.support.desk import eventually, put, refused, snapshot
from tests.support.model import writes
from tests.support.needs import program


def source_state(desk):
    git_dir = desk.repo / ".git"
    return (
        snapshot(desk.repo),
        snapshot(git_dir / "hooks"),
        [(git_dir / name).read_bytes() for name in ("HEAD", "index", "config")],
        [line for line in desk.git("show-ref").splitlines() if desk.branch not in line],
    )


def test_a_hook_cannot_change_the_source_or_another_session(confined):
    other = confined.open().branch
    confined.open()
    attempts = [
        f"echo x > {confined.repo}/README.md",
        f"echo x > {confined.repo}/.git/HEAD",
        f"echo x > {confined.repo}/.git/index",
        f"echo x > {confined.repo}/.git/hooks/post-merge",
        f"cat {confined.session.journal}",
    ]
    changes = [
        "config core.pager intruder",
        "branch intruder",
        "update-ref refs/heads/trunk HEAD",
        f"update-ref refs/heads/{other} HEAD",
    ]
    attempts += [f"git {change}; git --git-dir={confined.repo}/.git {change}" for change in changes]
    confined.hook("post-commit", "\n".join(f"({attempt}) >/dev/null 2>&1 || echo no" for attempt in attempts))
    before = source_state(confined)

    turn = confined.turn(writes("a"))

    assert turn.notes == ["Git hooks said:\n" + "\n".join(["no"] * len(attempts))]
    assert source_state(confined) == before


def test_an_unconfined_retry_needs_the_hook_files_to_have_been_shown_as_they_are(confined):
    confined.commit_files({".githooks/pre-commit": "#!/bin/sh\n"})
    confined.git("config", "core.hooksPath", ".githooks")
    confined.open()
    hook = f"#!/bin/sh\necho ran > {confined.root}/outside\n"
    (confined.work / ".githooks/pre-commit").chmod(0o755)
    turn = confined.turn(writes(".githooks/pre-commit", hook), state="completed_uncommitted")
    assert "--unconfined" in turn.reason

    stale = confined.ask(q.ReviewHooks(confined.id))
    assert stale.files == [".githooks/pre-commit"]
    assert "+echo ran" in stale.diff
    put(confined.work / "helper.sh", "true")
    with refused("nothing_pending"):
        confined.change(q.RetryCommit, stale.digest)
    assert not (confined.root / "outside").exists()

    confined.change(q.RetryCommit, confined.ask(q.ReviewHooks(confined.id)).digest, state="completed")
    assert (confined.root / "outside").exists()


def test_a_hook_has_the_network_only_if_the_users_own_config_says_so(confined):
    fetch = f"import urllib.request as u; u.urlopen('{confined.model.url}/models')"
    confined.open().hook("pre-commit", shlex.join([sys.executable, "-c", fetch]))
    allowed = {"network": [str(confined.repo)]}
    put(confined.repo / "agent.config.json", f'{{"commit": {{"network": ["{confined.repo}"]}}}}')
    confined.cli("trust", confined.repo)
    assert "commit.network" in confined.turn(writes("a"), state="completed_uncommitted").reason

    confined.configure(commit=allowed)
    confined.change(q.RetryCommit, state="completed")


@contextlib.contextmanager
def ssh_signing(desk, folder):
    key = desk.root / "user/.ssh/id_ed25519"
    key.parent.mkdir()
    subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    desk.env["SSH_AUTH_SOCK"] = address = f"{folder}/agent"
    with subprocess.Popen([program("ssh-agent"), "-D", "-a", address], stdout=subprocess.DEVNULL) as agent:
        try:
            eventually(lambda: subprocess.run(["ssh-add", "-q", key], env=desk.env).returncode == 0)
            desk.git("config", "gpg.format", "ssh")
            desk.git("config", "user.signingKey", f"{key}.pub")
            yield key
        finally:
            agent.kill()


@contextlib.contextmanager
def gpg_signing(desk, folder):
    desk.env["GNUPGHOME"] = folder
    new_key = ["--batch", "--passphrase", "", "--quick-gen-key", "Test <test@example.invalid>", "ed25519"]
    try:
        subprocess.run([program("gpg"), *new_key], env=desk.env, check=True, capture_output=True)
        yield f"{folder}/private-keys-v1.d/*"
    finally:
        subprocess.run(["gpgconf", "--kill", "gpg-agent"], env=desk.env, check=True)


@pytest.mark.parametrize("signing", [ssh_signing, gpg_signing])
def test_signing_works_through_an_agent_that_the_user_allows_and_the_key_stays_hidden(desk, scratch, signing):
    desk.commit_files({"README.md": "Apples.\n"})
    with tempfile.TemporaryDirectory(dir=scratch) as folder, signing(desk, folder) as private_key:
        desk.git("config", "commit.gpgSign", "true")
        assert "commit.signingAgent" in desk.open().turn(writes("a"), state="completed_uncommitted").reason

        desk.configure(commit={"signingAgent": [str(desk.repo)]})
        desk.hook("pre-commit", f"! cat {private_key} 2>/dev/null")
        turn = desk.change(q.RetryCommit, state="completed")
        [result] = desk.shell("git commit -q --allow-empty --no-gpg-sign -m Own")

    assert "were signed" in result["output"], result["output"]
    for commit in (turn.commit, desk.branch):
        assert "gpgsig -----BEGIN" in desk.git("cat-file", "commit", commit)
    assert desk.git("log", "-1", "--format=%s %P", desk.branch) == f"Own {turn.commit}"


def test_a_signing_program_that_hangs_is_ended_with_advice(desk):
    desk.instruments = [["tests.support.impatience:shorten_the_wait_for_a_signature"]]
    desk.commit_files({"sign": "#!/bin/sh\nexec sleep 600\n"})
    (desk.repo / "sign").chmod(0o755)
    desk.git("commit", "-qam", "Make it a program")
    desk.git("config", "gpg.program", str(desk.repo / "sign"))
    desk.git("config", "commit.gpgSign", "true")
    assert "Unlock the key" in desk.open().turn(writes("a"), state="completed_uncommitted").reason
    assert desk.git("rev-parse", desk.branch) == desk.git("rev-parse", "trunk")


def test_pre_commit_runs_the_hooks_that_the_user_has_and_keeps_an_unstaged_edit(confined):
    desk, hooks = confined, confined.root / "hooks"
    put(hooks / ".pre-commit-hooks.yaml", "- {id: ripe, name: ripeness, entry: check, language: script}\n")
    put(hooks / "check", '#!/bin/sh\n! grep -H green "$@"\n', 0o755)
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Check"]):
        desk.git(*arguments, cwd=hooks)
    revision = desk.git("rev-parse", "HEAD", cwd=hooks)
    config = f"repos: [{{repo: '{hooks}', rev: '{revision}', hooks: [{{id: ripe}}]}}]\n"
    desk.commit_files({".pre-commit-config.yaml": config, "notes": "Old.\n"})
    install = [sys.executable, "-m", "pre_commit", "install", "--install-hooks"]
    subprocess.run(install, cwd=desk.repo, env=desk.env, check=True, capture_output=True)
    shutil.rmtree(hooks)
    put(desk.open().work / "notes", "Mine.\n")

    assert "pear:green" in desk.turn(writes("pear", "green\n"), state="completed_uncommitted").reason
    assert "Passed" in desk.turn(writes("pear", "yellow\n")).notes[0]
    assert desk.committed() == ["pear"]
    assert (desk.work / "notes").read_text() == "Mine.\n"


def test_a_commit_can_be_tried_again_for_a_repository_under_the_folder_that_the_sandbox_covers(desk):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        desk.repo = Path(folder).resolve() / "orchard"
        hook = desk.open().hook("pre-commit", "exit 1")
        desk.turn(writes("pear"), state="completed_uncommitted")
        hook.unlink()
        desk.change(q.RetryCommit, state="completed")
        assert desk.committed() == ["pear"]


@pytest.mark.parametrize(("name", "may_write"), [("lfs", False), ("other", True)])
def test_a_commit_may_write_to_the_worktree_only_where_that_would_be_recorded(desk_at, name, may_write):
    desk = desk_at("full").open({".gitattributes": f"*.big filter={name}\n"})
    desk.git("config", f"filter.{name}.clean", "echo x >> stray; cat")
    desk.turn(writes("a.big"))
    assert desk.committed() == ["a.big"]
    assert (desk.work / "stray").exists() == may_write
    desk.do(q.Undo)
    assert not (desk.work / "stray").exists()
