"""`telegram setup`: a bot's token, and the account that may use it."""

import contextlib
import os
import sys

import click

from protocol import requests as q
from ui.cli import common
from ui.cli.common import command, report, say


def _token() -> str:
    """Reads the token, but never from an argument, which other users can see. Empty keeps the stored one."""
    if given := os.environ.get("TELEGRAM_BOT_TOKEN"):
        return given
    if common.can_prompt():
        say("In Telegram, send /newbot to @BotFather. It answers with a token.", stderr=True)
        question = "The token (Enter keeps the present one)"
        return str(click.prompt(question, "", hide_input=True, show_default=False, err=True))
    return "" if sys.stdin.isatty() else sys.stdin.buffer.readline(1000).decode("utf-8-sig", "replace")


@command("telegram")
@click.argument("action", type=click.Choice(["setup"], case_sensitive=False))
def telegram(action: str) -> None:
    """Take a bot's token, and pair your Telegram account with a one-time code.

    The token is TELEGRAM_BOT_TOKEN, or is asked for, or is piped in. It is kept in auth.json.
    """
    request = q.PairTelegram(_token())
    with contextlib.closing(common.client().stream(request)) as steps:
        for step in steps:
            if step.user:
                report(
                    step,
                    lambda done: say(f"Paired with {done.name} ({done.user}). Send /new to @{done.bot}."),
                )
            say(f"Open https://t.me/{step.bot}?start={step.code} and press Start,", stderr=True)
            say(f"or send @{step.bot} this: /start {step.code}", stderr=True)
