"""The requests that a client on another machine needs: pairing, and files in both directions."""

from pathlib import Path

import trio

from protocol import requests as q
from protocol import views as v
from protocol.errors import Code, Refusal
from protocol.text import decode
from supervisor.api.request import RequestContext, handles
from supervisor.base.layout import attachments_folder
from supervisor.config.keys import checked_bot_token
from supervisor.sessions import operations, transfers
from supervisor.telegram.pairing import CODE_LIFETIME_SECONDS


@handles(q.PairTelegram)
async def pair(context: RequestContext, request: q.PairTelegram) -> v.PairingStep:
    telegram = context.service.telegram
    token = request.token.strip() or context.service.keys.bot_token()
    if not token:
        raise Refusal(Code.BAD_CONFIG, "There is no bot token. @BotFather in Telegram gives you one.")
    context.service.keys.conceal_bot_token(token)
    with telegram.pairing(checked_bot_token(token)) as pairing, trio.move_on_after(CODE_LIFETIME_SECONDS):
        await telegram.changed.until(lambda: telegram.health.bot or telegram.health.problems)
        bot = telegram.health.bot or ""
        if not telegram.health.problems:
            await context.reply(v.PairingStep(bot=bot, code=pairing.code))
        await telegram.changed.until(lambda: pairing.paired or telegram.health.problems)
        if pairing.paired is None:
            raise Refusal(Code.PROVIDER_FAILED, f"{telegram.health.problems[0]} Nothing was saved.")
        return v.PairingStep(bot=bot, user=pairing.paired.user, name=pairing.paired.name)
    raise Refusal(
        Code.NOTHING_PENDING,
        f"The code was not sent within {CODE_LIFETIME_SECONDS // 60} minutes. Try again.",
    )


@handles(q.Attach)
async def attach(context: RequestContext, request: q.Attach) -> str:
    async with context.session(request.session) as session:
        if refusal := session.trouble or operations.obstacle(session.state):
            raise refusal
        folder = attachments_folder(context.service.home, session.state.origin.project_key, session.state.id)
        return str(await trio.to_thread.run_sync(transfers.store, folder, request.name, request.content))


@handles(q.FetchFile)
async def fetch_file(context: RequestContext, request: q.FetchFile) -> bytes:
    async with context.session(request.session) as session:
        operations.require_worktree(session.state)
        content = await trio.to_thread.run_sync(transfers.fetch, Path(session.state.folder), request.path)
        await session.learn_secrets()
    if session.redactor.spans(decode(content).text):
        raise Refusal(
            Code.BAD_REQUEST,
            f"{request.path} holds one of your keys or secrets, so it stays on this machine.",
        )
    return content
