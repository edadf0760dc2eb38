import json

import pytest

from protocol import requests as q
from protocol.errors import Refusal
from supervisor.commands import REGISTRY
from supervisor.commands.invocation import SlashCommand
from tests.support.desk import KEY, eventually, put, refused
from tests.support.model import runs, says
from tests.ui.telegram.bot_api import OWNER, STRANGER, TOKEN
from tests.ui.telegram.phone import Phone

SECRET = TOKEN.partition(":")[2]


def telegram_checks(desk):
    return [(check.outcome, check.detail) for check in desk.ask(q.Diagnose()) if check.name == "Telegram"]


def test_strangers_groups_and_a_user_who_was_removed_learn_and_do_nothing(desk, phone, api):
    desk.model.plays(runs("echo 1 > pear", network=True))
    phone.says("Pick.")
    allow, stranger, before = phone.button("Allow"), Phone(api, STRANGER), desk.entries()
    for text in ("/start", "/start ABCDEFGHJK", f"/attach {desk.id}", "/sessions", "Pick."):
        stranger.writes(text)
    stranger.taps(allow)
    phone.writes("/sessions", chat={"id": -5, "type": "supergroup"})
    phone.asks("/start", "/attach ID")
    assert {message.chat for message in api.messages} == {OWNER}
    assert api.toasts == {}
    assert desk.entries() == before
    assert all(str(OWNER) in fields["scope"] for method, fields in api.calls if method == "setMyCommands")

    running = desk.process("telegram").pid
    desk.configure(telegram={"apiUrl": api.url, "allowedUsers": [STRANGER]})
    eventually(lambda: desk.process("telegram").pid != running)
    phone.taps(allow)
    stranger.asks("/start", "/attach ID")
    assert desk.entries() == before


def test_set_up_pairs_one_account_once_and_keeps_the_token_to_itself(desk, connect, api):
    phone, stranger = connect(allowedUsers=[]), Phone(api, STRANGER)
    del desk.env["TELEGRAM_BOT_TOKEN"]
    assert desk.ask(q.GetStatus()).telegram_pid is None
    assert telegram_checks(desk) == []
    for token, said in (("", "no bot token"), ("../x", "Copy it again"), ("1:revoked", "refuses the token")):
        with pytest.raises(Refusal, match=said):
            desk.ask(q.PairTelegram(token))
    assert not desk.home.auth_file.exists()

    desk.env["TELEGRAM_BOT_TOKEN"] = TOKEN
    with desk.in_background("telegram", "setup", "--json") as setup:
        code = setup.stderr.readline().partition("https://t.me/orchard_bot?start=")[2].split()[0]
        stranger.writes("/start WRONG")
        phone.writes(f"/start {code}")
        stranger.writes(f"/start {code}")
        printed, _ = setup.communicate()
    assert json.loads(printed)["user"] == OWNER
    phone.sees("Paired.")
    assert json.loads(desk.home.config_file.read_text())["telegram"] == {
        "apiUrl": api.url,
        "allowedUsers": [OWNER],
    }

    del desk.env["TELEGRAM_BOT_TOKEN"]
    desk.stop()
    desk.open().model.plays(says(f"It is {TOKEN}."))
    phone.says(f"/attach {desk.id}")
    phone.asks(f"My token is {TOKEN}", "It is 700100:(redacted).")
    phone.asks(f"/file {TOKEN}", "Cannot read")
    assert telegram_checks(desk) == [("ok", "@orchard_bot is listening.")]
    desk.stop()
    assert desk.files_holding(SECRET) == ["auth.json"]
    assert SECRET not in desk.model.heard()
    assert stranger.messages == []


def test_a_project_cannot_set_up_telegram_nor_a_profile_carry_it(desk, api):
    desk.env["TELEGRAM_BOT_TOKEN"] = TOKEN
    desk.configure(telegram={"apiUrl": api.url})
    desk.open({"agent.config.json": json.dumps({"telegram": {"allowedUsers": [STRANGER]}})})
    assert "only your own config.json can set telegram" in " ".join(desk.ask(q.GetSettings(desk.id)).warnings)
    assert telegram_checks(desk) == [("warning", "Off: it has no allowed user.")]
    assert desk.ask(q.GetStatus()).telegram_pid is None
    assert api.calls == []
    assert "telegram" in desk.ask(q.ExportProfile(str(desk.root / "profile.zip"))).left_out
    desk.configure(telegram={"apiUrl": "api.example.invalid", "allowedUsers": [OWNER]})
    assert "key telegram.apiUrl: expected a URL" in telegram_checks(desk)[0][1]


def test_commands_that_reach_keys_or_outside_files_are_refused_by_the_supervisor(desk, phone):
    assert not SlashCommand("/added", "", None).remote
    barred = [command for command in REGISTRY.commands.values() if not command.remote]
    assert {command.name[1:] for command in barred} == {
        *("auth", "login", "logout", "setup", "profile", "import", "export", "image", "relocate", "inherit"),
        *("prepare", "ports", "env"),
        "formatters",
        "websearch",
    }
    outside = put(desk.root / "outside.json", "{}")
    (desk.work / "link.json").symlink_to(outside)
    names = [
        name
        for command in barred
        for name in (command.name, command.name.upper(), command.name[1:], *command.aliases)
    ]
    reading = [
        f"/prompt import {path}" for path in (outside, "link.json", "../../../outside.json", "/absent")
    ]
    for line in (*names, *reading, f"/prompt export {desk.root}/out", f"/batch preview {outside}"):
        with refused("bad_request") as caught:
            desk.ask(q.RunCommand(line, {}, session=desk.id), "telegram")
        assert "only on the machine itself" in caught.value.message, line

    phone.asks("/Auth@orchard_bot set openai sk-typed-on-a-phone", "only on the machine itself")
    assert desk.files_holding("sk-typed-on-a-phone") == []
    assert not (desk.root / "out").exists()
    assert "/auth" not in phone.asks("/help all", "/undo").text
    desk.turn(runs(f"echo {KEY[:9]}'{KEY[9:]}' > secret"))
    phone.says("/diff")
    assert b"+(redacted)" in phone.gets("changes.diff")

    origin = {"type": "hidden_user", "date": 1, "sender_user_name": "Test"}
    desk.model.plays(says("That was only quoted."))
    phone.asks("!touch pear", "That was only quoted.", forward_origin=origin)
    assert not (desk.work / "pear").exists()
