"""A new worktree must be able to run the project's tests, and test its own files."""

import json
import os
import subprocess
import sys

import pytest

from protocol import requests as q
from supervisor.worktrees import installers
from tests.support.desk import eventually, put, refused
from tests.support.model import runs, writes
from tests.support.needs import program

# A build backend of its own, so that an editable install needs no package index.
BACKEND = """
import os, zipfile
def build_editable(folder, config_settings=None, metadata_directory=None):
    with zipfile.ZipFile(f"{folder}/pear-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("pear.pth", os.path.abspath("src"))
        wheel.writestr("pear-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: pear\\nVersion: 1\\n")
        wheel.writestr("pear-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("pear-1.dist-info/RECORD", "")
    return "pear-1-py3-none-any.whl"
"""
PYTHON_PROJECT = {
    ".gitignore": ".venv\n.env\n__pycache__\n",
    ".worktreeinclude": ".venv\n",
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    "backend.py": BACKEND,
    "src/pear.py": "print(__file__)",
}


def test_a_python_project_imports_from_its_worktree_though_the_sources_environment_is_active(desk):
    desk.commit_files(PYTHON_PROJECT)
    put(desk.repo / ".env", "FRUIT=pear\n")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", desk.repo / ".venv"], check=True)
    put(next(desk.repo.glob(".venv/lib/*/site-packages")) / "pear.pth", str(desk.repo / "src"))
    desk.env["PATH"] = f"{desk.repo}/.venv/bin:{desk.env['PATH']}"
    put(
        desk.root / "user/.config/pip/pip.conf",
        "[global]\nno-index = true\ndisable-pip-version-check = true\n",
    )

    assert "virtual environment would test the source's files: .venv" in desk.open().session.notes[0]
    offer = desk.ask(q.GetPreparation(desk.id))
    assert offer.offered
    assert offer.install.endswith("pip install -e .")
    assert offer.env_files == [".env"]
    assert not (desk.work / ".env").exists()

    assert "Installed" in desk.json("prepare", desk.id, "--copy-env")["notes"][0]

    assert desk.shell("python -m pear; cat .env")[0]["output"] == f"{desk.work}/src/pear.py\nFRUIT=pear\n"
    assert desk.status() == []


def test_an_npm_project_resolves_to_its_worktree_and_later_sessions_need_no_asking(desk):
    npm = program("npm")
    root = {"name": "orchard", "workspaces": ["pear"], "scripts": {"test": "node -p \"require('pear')\""}}
    desk.commit_files(
        {
            ".gitignore": "node_modules\n",
            ".npmrc": "offline=true\naudit=false\nfund=false\nupdate-notifier=false\n",
            "package.json": json.dumps(root),
            "pear/package.json": '{"name": "pear", "version": "1.0.0"}',
            "pear/index.js": "module.exports = __filename",
        }
    )
    subprocess.run([npm, "install"], cwd=desk.repo, env=desk.env, check=True, capture_output=True)
    desk.commit_files({})
    assert "`npm ci`" in desk.cli("new", desk.repo).stderr
    desk.open().json("prepare", desk.id)

    assert not desk.open().ask(q.GetPreparation(desk.id)).offered
    assert f"{desk.work}/pear/index.js" in desk.shell("npm test")[0]["output"]


def test_worktreeinclude_copies_only_what_is_ignored_and_no_copy_is_committed(desk):
    listed = "\ufeff# Ours\r\n\r\n*.local\r\ncache/\r\nagent.config.json\r\n"
    desk.commit_files({".gitignore": "*.local\ncache\nother\n", ".worktreeinclude": listed})
    for name in ("deep/a.local", "cache/data", "other", "agent.config.json"):
        put(desk.repo / name, "{}")
    (desk.repo / "cache/link").symlink_to(desk.repo / "deep")

    assert desk.open().session.notes == ["Copied from the source: cache, deep."]

    assert sorted(os.listdir(desk.work)) == [".git", ".gitignore", ".worktreeinclude", "cache", "deep"]
    assert (desk.work / "cache/link").resolve() == desk.work / "deep"
    desk.turn(writes(".gitignore", ""))
    assert desk.committed() == [".gitignore"]


def test_a_copy_is_not_written_through_a_link_that_a_turn_left(desk):
    desk.open({".gitignore": "cache\n", ".worktreeinclude": "cache\n"})
    desk.turn(runs(f"ln -s {desk.root}/user cache"))
    put(desk.repo / "cache/data", "")
    desk.do(q.Prepare)
    assert not (desk.root / "user/data").exists()


def test_an_install_is_confined_and_its_failure_is_shown(desk):
    failed = desk.open().json("prepare", desk.id, "--install", f"touch {desk.repo}/x", exit_code=1)
    assert "failed with exit code 1" in failed["notes"][0]
    assert "only in the workspace" in failed["notes"][0]


def test_a_slash_command_installs_again_or_with_another_command(desk):
    with refused("bad_request"):
        desk.open().command("/prepare")
    for line in ("/prepare echo once >> built", "/prepare"):
        desk.command(line)
        desk.watch(lambda update: update.session.installing is None)
    assert (desk.work / "built").read_text() == "once\nonce\n"


@pytest.mark.parametrize(("ending", "said"), [("stop", "was stopped"), ("kill", "was cut off")])
def test_a_prompt_waits_for_the_install_which_holds_up_no_other_session_and_never_runs_twice(
    desk, ending, said
):
    other = desk.open().id
    desk.open().do(q.Prepare, "echo run >> runs; sleep 600")
    eventually((desk.work / "runs").exists)
    assert "installed" in desk.begin().reason
    assert desk.ask(q.Wait(other, desk.ask(q.Send("Go.", "key", session=other)).id)).state == "completed"

    desk.do(q.StopInstall) if ending == "stop" else desk.kill("supervisor")

    desk.wait("completed")
    assert (desk.work / "runs").read_text() == "run\n"
    assert desk.commands("sleep") == []
    assert any(said in note for entry in desk.entries() for note in getattr(entry.record, "notes", ()))


def test_hooks_in_an_ignored_folder_are_copied_and_their_absence_stops_a_commit(desk):
    desk.commit_files({"README.md": ""})
    put(desk.repo / ".husky/_/.gitignore", "*")
    put(desk.repo / ".husky/_/pre-commit", "#!/bin/sh\necho checked\n", 0o755)
    desk.git("config", "core.hooksPath", ".husky/_")
    assert "checked" in desk.open().turn(writes("a")).notes[0]

    turn = desk.turn(runs("rm -r .husky; touch b"), state="completed_uncommitted")
    assert "lacks the project's Git hooks" in turn.reason
    desk.do(q.Prepare)
    assert "checked" in desk.change(q.RetryCommit, state="completed").notes[0]


def test_a_submodule_is_filled_offline_and_changes_in_it_are_undone_but_not_committed(desk):
    desk.commit_files({"leaf": "leaf\n"})
    library = desk.repo.rename(desk.root / "library")
    desk.commit_files({"README.md": ""})
    for name in ("used", "unused"):
        desk.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), name)
    desk.commit_files({})
    desk.git("submodule", "deinit", "-q", "unused")
    library.rename(desk.root / "offline")

    assert "unused is empty" in desk.open().session.notes[0]
    before = desk.everything()
    assert (desk.work / "used/leaf").read_text() == "leaf\n"
    assert desk.status() == []

    turn = desk.turn(writes("used/leaf"), writes("a"))
    assert desk.committed() == ["a"]
    assert "changes in used are not committed" in turn.notes[-1]
    desk.do(q.Merge)
    with refused("would_lose_work"):
        desk.do(q.Cleanup)
    desk.do(q.Undo)
    assert desk.everything() == before


def test_lfs_files_are_real_in_the_worktree_and_pointers_in_commits(desk):
    program("git-lfs")
    desk.commit_files({"README.md": ""})
    desk.git("lfs", "install")
    desk.commit_files({".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n", "a.bin": "first"})
    before = desk.open().everything()
    assert (desk.work / "a.bin").read_text() == "first"

    assert desk.turn(writes("a.bin", "second")).notes == []

    assert desk.git("show", f"{desk.branch}:a.bin").startswith("version https://git-lfs")
    desk.do(q.Undo)
    assert desk.everything() == before
    assert desk.status() == []
    desk.do(q.Redo)
    desk.do(q.Merge)
    assert (desk.repo / "a.bin").read_text() == "second"
    desk.commit_files({"a.bin": "third"})
    desk.do(q.UpdateFromSource)
    assert (desk.work / "a.bin").read_text() == "third"


def test_a_required_filter_that_fails_is_an_error_and_leaves_nothing(desk):
    desk.commit_files({".gitattributes": "secret filter=vault\n", "secret": ""})
    for name, value in {"clean": "cat", "smudge": "echo locked >&2; false", "required": "true"}.items():
        desk.git("config", f"filter.vault.{name}", value)
    with refused("git_failed") as refusal:
        desk.open()
    assert "locked" in refusal.value.message
    assert desk.git("branch") == "* trunk"
    assert desk.ask(q.ListSessions()) == []


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
def test_a_sparse_checkout_stays_sparse_and_nothing_absent_is_deleted(desk, index):
    desk.commit_files({"here/a": "a\n", "away/b": "b\n"})
    desk.git("sparse-checkout", "set", index, "here")
    before = desk.open().everything()
    assert not (desk.work / "away").exists()

    desk.turn(writes("here/a"), writes("new/c"))
    assert desk.committed() == ["here/a", "new/c"]
    desk.do(q.Undo)
    assert desk.everything() == before
    assert desk.status() == []
    desk.work.rename(desk.root / "lost")
    desk.do(q.Abandon)
    assert desk.everything() == before
    assert ".saved" not in desk.git("branch")


def test_the_offer_can_be_declined_while_a_turn_is_open(desk):
    desk.env["APPROVAL_POLICY"] = "always"
    desk.open(PYTHON_PROJECT).turn(runs("touch a"), state="awaiting_approval")
    assert desk.ask(q.GetPreparation(desk.id)).offered
    desk.do(q.Prepare, None)
    assert not desk.ask(q.GetPreparation(desk.id)).offered
    desk.allow("completed")


@pytest.mark.parametrize(
    ("installed", "command"),
    [
        (
            {"pnpm", "npm", "poetry"},
            "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install && pnpm install --frozen-lockfile",
        ),
        ({"npm"}, "npm install --no-package-lock"),
        (set(), None),
    ],
)
def test_only_a_command_whose_program_exists_is_offered(installed, command):
    names = ["poetry.lock", "pnpm-lock.yaml", "package.json"]
    assert installers.install_command(names, installed.__contains__) == command


def test_an_install_that_failed_is_told_to_the_model_and_runs_again_only_when_asked(desk):
    desk.open()
    desk.json("prepare", desk.id, "--install", "echo no such wheel; test -e fixed", exit_code=1)
    desk.turn(runs("true"))
    assert "failed with exit code 1" in desk.model.heard()

    desk.commit_files({"fixed": ""})
    assert "failed last time" in desk.open().session.notes[0]
    assert desk.session.installing is None
    desk.json("prepare", desk.id)
    assert desk.open().session.installing is not None
