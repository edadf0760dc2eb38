"""A project's secrets reach its programs, and not the model, the journal or a remote client."""

import threading

import pytest

from protocol import requests as q
from tests.support.desk import put, refused
from tests.support.model import edits, runs, uses, writes

SECRET = "pw-4c1d9e7a2b6f8035"
ENV = f"APP_NAME=orchard\nPAYMENT_SECRET={SECRET}\nDATABASE_URL=postgres://app:damson7@db/shop\n"
SHOWN = ENV.replace(SECRET, "(redacted)").replace("damson7", "(redacted)")


@pytest.fixture
def shop(desk):
    desk.open({".gitignore": ".env*\nsecrets/\n", "app.py": "print(1)\n"})
    put(desk.work / ".env", ENV)
    return desk


def assert_kept(desk, *secrets):
    for secret in secrets:
        assert secret not in desk.model.heard()
        assert {path.split("/")[0] for path in desk.files_holding(secret)} <= {"worktrees", "checkpoints"}


def test_a_program_gets_the_real_values_and_the_model_gets_markers(shop):
    shop.turn(uses("file_read", path=".env"), runs(". ./.env; echo ${#PAYMENT_SECRET} $PAYMENT_SECRET"))
    read, ran = shop.results()
    assert (read["content"], ran["output"]) == (SHOWN, f"{len(SECRET)} (redacted)\n")
    assert_kept(shop, SECRET, "damson7")


@pytest.mark.parametrize("name", [".env.local", "apps/api/.env", "secrets/prod.env", ".envrc", ".ENV"])
@pytest.mark.parametrize("place", ["repo", "work"])
def test_every_untracked_env_file_of_the_source_and_the_worktree_counts(shop, place, name):
    path = put(getattr(shop, place) / name, b"\xef\xbb\xbfAPI_TOKEN=quince-42\r\n")
    assert "API_TOKEN=(redacted)" in shop.shell(f"cat {path}")[0]["output"]
    assert_kept(shop, "quince-42")


def test_a_file_that_a_command_makes_is_known_before_its_output_is_recorded(shop):
    (made,) = shop.shell("mkdir web; echo NEW_SECRET=quince-$((6 * 7)) | tee web/.env")
    assert made["output"] == "NEW_SECRET=(redacted)\n"


def test_a_committed_value_is_no_secret_but_a_local_change_to_it_is(desk):
    desk.open({".env": "A_TOKEN=committed-1\n"})
    put(desk.work / ".env", "A_TOKEN=committed-1\nB_TOKEN=quince-42\n")
    assert desk.shell("cat .env")[0]["output"] == "A_TOKEN=committed-1\nB_TOKEN=(redacted)\n"


def test_a_prompt_a_preview_and_the_diff_for_a_commit_message_have_markers(shop):
    shop.env["APPROVAL_POLICY"] = "always"
    shop.turn(
        edits(".env", "APP_NAME=orchard", "APP_NAME=grove"),
        runs("cp .env copy.txt"),
        prompt=f"Why is {SECRET} refused?",
        state="awaiting_approval",
    )
    shop.allow("awaiting_approval")
    assert shop.allow("completed").prompt == "Why is (redacted) refused?"
    assert_kept(shop, SECRET, "damson7")


def test_a_hook_of_a_commit_cannot_print_them_into_the_journal(shop):
    shop.hook("pre-commit", "cat .env; exit 1")
    turn = shop.turn(writes("a.txt"), state="completed_uncommitted")
    assert "PAYMENT_SECRET=(redacted)" in turn.reason
    assert_kept(shop, SECRET)


def test_they_are_still_known_after_a_restart(shop):
    shop.turn()
    shop.stop()
    assert shop.shell("cat .env")[0]["output"] == SHOWN


@pytest.mark.parametrize(
    "change",
    [
        writes(".env", SHOWN.replace("/shop", "/grove")),
        edits(".env", "app:(redacted)@db/shop", "app:(redacted)@db/grove"),
    ],
)
def test_a_file_tool_keeps_the_real_values_where_it_writes_markers(shop, change):
    shop.turn(change)
    assert (shop.work / ".env").read_text() == ENV.replace("/shop", "/grove")
    assert_kept(shop, SECRET, "damson7")


@pytest.mark.parametrize(
    "change",
    [
        runs(f"cat > .env <<'END'\n{SHOWN}END"),
        runs(f'python3 -c \'open(".env", "w").write({SHOWN!r})\''),
        uses(
            "apply_patch",
            patch="--- /dev/null\n+++ b/web/.env\n@@ -0,0 +1 @@\n+PASS=(redacted)\n",
        ),
        writes(".env", "OTHER_NAME=(redacted)\n"),
        writes(".env.local", SHOWN),
    ],
)
def test_a_call_that_would_store_a_marker_as_a_value_is_refused(shop, change):
    shop.env["AGENT_TOOLS"] = "shell,file_write,apply_patch"
    shop.turn(change)
    assert "stands for a secret" in shop.results()[0]["error"]
    assert [path.read_text() for path in shop.work.rglob(".env*")] == [ENV]


def test_a_template_that_is_written_from_what_was_shown_gets_no_real_value(shop):
    shop.turn(writes(".env.example", SHOWN))
    assert (shop.work / ".env.example").read_text() == SHOWN


def test_a_remote_client_gets_neither_the_file_nor_the_values_in_a_diff(shop):
    shop.shell("cp .env copy.txt")
    assert "PAYMENT_SECRET=(redacted)" in shop.ask(q.GetDiff(shop.id), "telegram").diff
    with refused("bad_request"):
        shop.ask(q.FetchFile(shop.id, ".env"), "telegram")


def test_an_edit_that_is_allowed_after_a_restart_shows_no_secret_beside_it(shop):
    put(shop.work / "config.py", f"PORT = 80\nKEY = '{SECRET}'\n")
    shop.command("/approvals always")
    shop.turn(edits("config.py", "PORT = 80", "PORT = 81"), state="awaiting_approval")
    shop.stop()
    assert shop.allow().state == "completed"
    assert_kept(shop, SECRET)


def test_an_edit_shows_no_secret_that_was_added_while_the_model_answered(desk):
    desk.open({".gitignore": ".env\n", "config.py": "PORT = 80\n"})
    go_on = threading.Event()
    edit = edits("config.py", "PORT = 80", "PORT = 81")
    edit.events.insert(0, go_on)
    desk.begin(edit)
    desk.model.await_requests(1)
    put(desk.work / ".env", ENV)
    put(desk.work / "config.py", f"PORT = 80\nKEY = '{SECRET}'\n")
    go_on.set()
    assert desk.wait().state == "completed"
    assert_kept(desk, SECRET)


@pytest.fixture
def large(desk):
    desk.open()
    for number in range(400):
        (desk.work / f"a{number}").mkdir()
    desk.shell("true")  # A first command is slow, and after a second every folder is searched anyway.
    return desk


def test_an_env_file_that_a_command_makes_deep_in_a_large_project_is_known_at_once(large):
    (made,) = large.shell("mkdir -p z/z; echo NEW_SECRET=quince-$((6 * 7)) | tee z/z/.env")
    assert made["output"] == "NEW_SECRET=(redacted)\n"


def test_an_env_file_that_the_user_adds_deep_in_a_large_project_is_known_before_it_is_read(large):
    go_on = threading.Event()
    read = uses("file_read", path="z/z/.env")
    read.events.insert(0, go_on)
    earlier = len(large.model.requests)
    large.begin(read)
    large.model.await_requests(earlier + 1)
    put(large.work / "z/z/.env", ENV)
    go_on.set()
    large.wait()
    assert large.results()[-1]["content"] == SHOWN
