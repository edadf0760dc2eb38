"""The methods that an editor can call."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema as s
from acp.interfaces import Client as Editor

from protocol import __version__
from protocol import requests as q
from protocol.client import Client
from protocol.errors import Code, Refusal
from protocol.views import SessionView
from ui.editor import greeting, prompts, servers, service
from ui.editor.conversation import Conversation
from ui.editor.follower import Follower
from ui.link import Supervisor

_INVALID_PARAMS = -32602
_INTERNAL_ERROR = -32603
_NOT_FOUND = -32002
_ERROR_CODES: dict[str, int] = {
    Code.NO_SUCH_SESSION: _NOT_FOUND,
    **dict.fromkeys((Code.BAD_REQUEST, Code.NOT_A_REPOSITORY, Code.TOO_LARGE), _INVALID_PARAMS),
}
# There is no session/close: the protocol has it stop the work, and closing an editor only detaches.
_CAPABILITIES = s.AgentCapabilities(
    load_session=True,
    mcp_capabilities=s.McpCapabilities(http=True, sse=True),
    prompt_capabilities=s.PromptCapabilities(image=True, embedded_context=True),
    session_capabilities=s.SessionCapabilities(
        list=s.SessionListCapabilities(), resume=s.SessionResumeCapabilities()
    ),
)


@contextlib.contextmanager
def _refusals_as_errors() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        code = _ERROR_CODES.get(refusal.code, _INTERNAL_ERROR)
        raise acp.RequestError(code, refusal.message, {"code": refusal.code}) from None


class Agent:
    """The SDK finds these methods by name, and answers "method not found" for any other."""

    _editor: Editor

    def __init__(self, link: Supervisor) -> None:
        self._link = link
        self._conversations: dict[str, Conversation] = {}

    def on_connect(self, editor: Editor) -> None:
        self._editor = editor

    async def initialize(self, **_: Any) -> s.InitializeResponse:
        return s.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_capabilities=_CAPABILITIES,
            agent_info=s.Implementation(name="tinyharness", title="TinyHarness", version=__version__),
            auth_methods=[],
        )

    async def new_session(self, cwd: str, **given: Any) -> s.NewSessionResponse:
        with _refusals_as_errors():
            session = await service.ask(self._link, q.NewSession(cwd))
            menus = await self._open(self._follower(session.id, session), given)
            return s.NewSessionResponse(session_id=session.id, **menus)

    async def load_session(self, session_id: str, **given: Any) -> s.LoadSessionResponse:
        with _refusals_as_errors():
            follower = await self._find(session_id)
            await follower.catch_up()
            return s.LoadSessionResponse(**await self._open(follower, given))

    async def resume_session(self, session_id: str, **given: Any) -> s.ResumeSessionResponse:
        with _refusals_as_errors():
            follower = await self._find(session_id)
            await follower.skip_history()
            return s.ResumeSessionResponse(**await self._open(follower, given))

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> s.ListSessionsResponse:
        with _refusals_as_errors():
            root = cwd and _repository_around(cwd)
            sessions = [
                s.SessionInfo(
                    session_id=session.id,
                    cwd=cwd or session.project,
                    title=session.title,
                    updated_at=session.last_activity,
                )
                for session in await service.ask(self._link, q.ListSessions())
                if session.state != "abandoned"
                and not session.subagent
                and (not root or root in (session.project, session.worktree))
            ]
            return s.ListSessionsResponse(sessions=sessions)

    async def prompt(self, session_id: str, prompt: list[prompts.Block], **_: Any) -> s.PromptResponse:
        with _refusals_as_errors():
            return s.PromptResponse(stop_reason=await self._conversation(session_id).prompt(prompt))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if conversation := self._conversations.get(session_id):
            await conversation.cancel()

    async def set_config_option(
        self, session_id: str, config_id: str, value: str | bool, **_: Any
    ) -> s.SetSessionConfigOptionResponse:
        with _refusals_as_errors():
            menus = self._conversation(session_id).menus
            await menus.pick(config_id, value)
            return s.SetSessionConfigOptionResponse(config_options=menus.options())

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> s.SetSessionModeResponse:
        await self.set_config_option(session_id, "mode", mode_id)
        return s.SetSessionModeResponse()

    def _conversation(self, name: str) -> Conversation:
        if name not in self._conversations:
            raise Refusal(Code.NO_SUCH_SESSION, f"Session {name[:40]!r} is not open here. Load it first.")
        return self._conversations[name]

    async def _find(self, name: str) -> Follower:
        return self._follower(name, await service.ask(self._link, q.Show(name, turns=False)))

    def _follower(self, name: str, session: SessionView) -> Follower:
        if earlier := self._conversations.pop(name, None):
            earlier.close()
        return Follower(self._link, self._editor, name, session)

    async def _open(self, follower: Follower, given: dict[str, Any]) -> dict[str, Any]:
        """Returns the fields that the three ways to open a session answer with."""
        lent = servers.of_the_editor(given.get("mcp_servers") or ())
        conversation = self._conversations[follower.name] = Conversation(follower, lent)
        await conversation.lend_servers()
        await conversation.menus.read()
        folders = given.get("additional_directories") or ()
        conversation.begin(greeting.unused(folders))
        return {"modes": conversation.menus.modes(), "config_options": conversation.menus.options()}


def _repository_around(folder: str) -> str:
    if "\0" in folder or not os.path.isabs(folder):
        raise Refusal(Code.BAD_REQUEST, "Give the full path of a folder.")
    here = Path(os.path.realpath(folder))
    return str(next((folder for folder in (here, *here.parents) if os.path.exists(folder / ".git")), here))


async def serve(client: Client) -> None:
    """Serves the editor until it closes stdin."""
    await acp.run_agent(cast(acp.Agent, Agent(Supervisor(client))))
