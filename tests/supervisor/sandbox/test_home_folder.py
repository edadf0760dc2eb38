"""Of the home folder, a program sees the project and its toolchains, and what the user grants."""

import pytest

from protocol import requests as q
from tests.support.desk import put
from tests.support.extensions import hook
from tests.support.model import runs, uses, writes

PRIVATE = [
    ".bash_history",
    ".pgpass",
    ".npmrc",
    "Documents/taxes.txt",
    "code/other/.env",
    ".local/share/notes/diary",
    ".config/new-tool/auth.json",
]
# Reversed, so that redaction cannot be what hides them.
SHOW_ALL = "for name in {}; do rev ~/$name; done; ls -A ~ ~/Documents; true".format(" ".join(PRIVATE))


def at_home(desk, name, content="mulberry\n", mode=None):
    return put(desk.root / "user" / name, content, mode)


def program(desk, name, script):
    return at_home(desk, name, f"#!/bin/sh\n{script}\n", 0o755)


def on_path(desk, *folders):
    desk.env["PATH"] = ":".join([*(str(desk.root / "user" / folder) for folder in folders), desk.env["PATH"]])


def output(desk, command, **options):
    return desk.shell(command, **options)[0]["output"]


@pytest.fixture
def home(confined):
    for name in PRIVATE:
        at_home(confined, name)
    return confined


def assert_closed(said):
    assert "yrreblum" not in said
    assert "taxes.txt" not in said.split()


@pytest.mark.parametrize("folder", [".", ".local", ".local/bin", "Documents", "code/bin", "code/other/bin"])
def test_no_folder_on_the_path_opens_what_is_private(home, folder):
    program(home, f"{folder}/greet", "echo hello")
    at_home(home, "code/lib/a"), at_home(home, "code/other/lib/a"), at_home(home, ".local/lib/a")
    on_path(home, folder)
    said = output(home.open(), f"greet; {SHOW_ALL}")
    assert said.startswith("hello\n")
    assert_closed(said)


def test_the_source_is_readable_and_its_neighbours_are_not(home):
    home.repo = home.root / "user/code/orchard"
    assert output(home.open(), f"cat {home.repo}/README.md; {SHOW_ALL}").startswith("Apples.\n")
    assert_closed(home.model.heard())


def test_a_toolchain_runs_through_shims_links_and_interpreters(home):
    user = home.root / "user"
    program(home, ".manager/shims/one", 'exec ~/.manager/versions/3/bin/one "$@"')
    program(home, ".manager/versions/3/bin/one", "echo 1")
    at_home(home, "tools/two-2.0/lib/answer", "2\n")
    program(home, "tools/two-2.0/bin/two", 'cat "$(dirname "$(readlink -f "$0")")/../lib/answer"')
    (user / "tools/current").symlink_to("two-2.0")
    at_home(home, ".envs/three/lib/answer", "3\n")
    (user / ".envs/three/bin").mkdir()
    (user / ".envs/three/bin/sh").symlink_to("/bin/sh")
    at_home(home, ".local/bin/three", f"#!{user}/.envs/three/bin/sh\ncat ~/.envs/three/lib/answer\n", 0o755)
    (user / ".local/bin/two").symlink_to("../../tools/current/bin/two")
    on_path(home, ".manager/shims", ".local/bin")
    assert output(home.open(), "one; two; three") == "1\n2\n3\n"


def test_credentials_stay_hidden_inside_a_toolchain_and_beside_its_programs(home):
    program(home, ".cargo/bin/cargo", "cat ~/.rustup/settings.toml")
    program(home, ".deploy/bin/deploy", "true")
    at_home(home, ".rustup/settings.toml", "stable\n")
    at_home(home, ".cargo/credentials.toml"), at_home(home, ".deploy/config.yml")
    on_path(home, ".cargo/bin", ".deploy/bin")
    said = output(home.open(), "cargo; rev ~/.cargo/credentials.toml ~/.deploy/config.yml")
    assert said.startswith("stable\n")
    assert_closed(said)


def test_a_link_that_the_model_makes_opens_nothing(home):
    program(home, "private/bin/tool", "true"), at_home(home, "private/lib/data")
    home.open().shell("mkdir -p .venv/bin; touch .venv/pyvenv.cfg; ln -s ~/private/bin/tool .venv/bin/")
    assert_closed(output(home, "rev ~/private/lib/data"))


def test_git_has_the_users_settings_without_their_credentials(home):
    at_home(home, ".config/git/more", '[alias]\nhello = "!echo \\"hi there\\""\n[github]\ntoken = mulberry\n')
    at_home(home, "dotfiles/ignore", "*.tmp\n")
    with (home.root / "user/.gitconfig").open("a") as config:
        config.write(
            "[include]\npath = .config/git/more\n[core]\nexcludesFile = ~/dotfiles/ignore\n"
            '[url "https://me:mulberry@example.invalid/"]\ninsteadOf = work:\n'
            "[http]\nextraHeader = X-Key: mulberry\n[credential]\nhelper = !echo mulberry\n"
        )
    said = output(home.open(), "git config user.name; git hello; git check-ignore a.tmp; git config -l | rev")
    assert said.startswith("Test\nhi there\na.tmp\n")
    assert_closed(said)


def test_a_token_in_the_repositorys_own_config_is_redacted(home):
    home.commit_files({"a": ""})
    home.git("remote", "add", "origin", "https://me:quince-42@example.invalid/orchard")
    assert "me:(redacted)@" in output(home.open(), "git remote -v")


def test_a_git_hook_that_is_a_link_into_the_home_folder_still_runs(home):
    home.open()
    script = program(home, "dotfiles/hooks/check", f"echo checked; {SHOW_ALL}; exit 1")
    (home.repo / ".git/hooks").mkdir(exist_ok=True)
    (home.repo / ".git/hooks/pre-commit").symlink_to(script)
    reason = home.turn(writes("a.txt"), state="completed_uncommitted").reason
    assert "checked" in reason
    assert_closed(reason)


def test_a_package_managers_config_is_there_for_downloads_with_its_token_redacted(home):
    at_home(home, ".npmrc", "registry=https://mirror.invalid\n//mirror.invalid/:_authToken=quince-42\n")
    shown = "registry=https://mirror.invalid\n//mirror.invalid/:_authToken=(redacted)\n"
    assert "registry" not in output(home.open(), "cat ~/.npmrc")
    assert output(home, "cat ~/.npmrc", network=True) == shown
    home.do(q.Prepare, "cat ~/.npmrc; false")
    home.watch(lambda update: update.session.notes)
    assert shown.strip() in home.show().notes[0]


def test_a_hook_runs_its_script_from_the_home_folder_and_sees_no_more(home):
    at_home(home, "hooks/shared.sh", f"echo ran > seen.txt; ({SHOW_ALL}) >> seen.txt 2>&1\n")
    at_home(home, "hooks/stop.sh", ". ~/hooks/shared.sh\n")
    home.configure(hooks={"Stop": hook('sh "$HOME/hooks/stop.sh"; rev ~/.pgpass >> seen.txt; true')})
    home.open().turn()
    assert (home.work / "seen.txt").read_text().startswith("ran\n")
    assert_closed((home.work / "seen.txt").read_text())


def test_the_model_is_told_how_to_ask_and_one_approval_opens_it_to_one_command(home):
    command = "cat ~/Documents/taxes.txt"
    assert "`reads`" in home.open().shell(command)[0]["sandbox"]
    asked = home.turn(runs(command, reads=["~/Documents"]), runs(command), state="awaiting_approval")
    assert f"It can read {home.root}/user/Documents." in asked.pending.risk
    home.allow("completed")
    assert [result["exitCode"] for result in home.results()[-2:]] == [0, 1]


@pytest.mark.parametrize(("scope", "in_the_next_session"), [("similar", False), ("project", True)])
def test_a_granted_folder_is_open_to_commands_with_its_secrets_redacted(home, scope, in_the_next_session):
    at_home(home, "code/other/.env", "OTHER_TOKEN=quince-42\n")
    home.open().turn(uses("list_dir", path="~/code/other"), state="awaiting_approval")
    home.allow("completed", scope=scope)
    assert output(home, "cat ~/code/other/.env") == "OTHER_TOKEN=(redacted)\n"
    assert ("OTHER_TOKEN" in output(home.open(), "cat ~/code/other/.env")) == in_the_next_session


def test_a_rule_opens_a_folder_but_never_credentials(home):
    at_home(home, ".ssh/id_test")
    home.configure(rules={"allow": ["read:~/Documents", "read:~/.ssh"]})
    assert output(home.open(), "cat ~/Documents/taxes.txt; rev ~/.ssh/id_test").startswith("mulberry\n")
    assert "no tool may read" in home.shell("true", reads=["~/.ssh"])[0]["error"]
    assert_closed(home.model.heard())
