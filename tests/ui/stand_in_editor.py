"""The client side of the protocol's SDK, talking to a real `tinyharness acp`."""

import asyncio
import contextlib
import dataclasses
import difflib
import tempfile
import threading

import acp
from acp import schema as s

from tests.support.desk import EXECUTABLE, PATIENCE_SECONDS


@dataclasses.dataclass
class Question:
    call: s.ToolCallUpdate
    options: dict
    answer: asyncio.Future


def drawn(content):
    """A tool call's content, with diffs in the unified form."""
    return "\n".join(
        "\n".join(
            difflib.unified_diff((part.old_text or "").splitlines(), part.new_text.splitlines(), part.path)
        )
        if part.type == "diff"
        else part.content.text
        for part in content or ()
    )


class StandInEditor:
    def __init__(self, desk):
        self._desk = desk
        self.id = None
        self.updates = []
        self.questions = []
        """Those that are on the screen."""
        self._changed = threading.Condition()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._start()).result(PATIENCE_SECONDS)
        self.introduction = self.call("initialize", protocol_version=acp.PROTOCOL_VERSION)

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _start(self):
        self._stderr, pipe = tempfile.TemporaryFile(), asyncio.subprocess.PIPE  # noqa: SIM115
        self._process = await asyncio.create_subprocess_exec(
            EXECUTABLE, "acp", stdin=pipe, stdout=pipe, stderr=self._stderr, env=self._desk.env
        )
        self._agent = acp.connect_to_agent(self, self._process.stdin, self._process.stdout)

    async def _end(self):
        self._process.stdin.close()
        try:
            return await asyncio.wait_for(self._process.wait(), PATIENCE_SECONDS)
        finally:
            await self._agent.close()
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()

    def close(self):
        """As when its window is closed. The command must end by itself, and quietly."""
        if self._loop.is_closed():
            return
        exit_code = self._run(self._end()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        with self._stderr as complaints:
            complaints.seek(0)
            assert (exit_code, complaints.read().decode()) == (0, "")

    # What the SDK calls

    @contextlib.contextmanager
    def _changing(self):
        with self._changed:
            yield
            self._changed.notify_all()

    async def session_update(self, update, **_):
        with self._changing():
            self.updates.append(update)

    async def request_permission(self, tool_call, options, **_):
        question = Question(
            tool_call, {option.name: option for option in options}, self._loop.create_future()
        )
        with self._changing():
            self.questions.append(question)
        try:
            return s.RequestPermissionResponse(outcome=await question.answer)
        finally:
            with self._changing():
                self.questions.remove(question)

    # What a person sees

    def until(self, holds):
        with self._changed:
            found = self._changed.wait_for(holds, PATIENCE_SECONDS)
        assert found, f"{self.text}\n{self.labels}"
        return found

    def of_kind(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    @property
    def text(self):
        calls = [
            *self.of_kind("tool_call"),
            *self.of_kind("tool_call_update"),
            *(q.call for q in self.questions),
        ]
        said = "".join(chunk.content.text for chunk in self.of_kind("agent_message_chunk"))
        return "\n".join([said, *(f"{call.title or ''}\n{drawn(call.content)}" for call in calls)])

    @property
    def labels(self):
        return [label for question in self.questions for label in question.options]

    def sees(self, text):
        self.until(lambda: text in self.text)

    def question(self, label):
        return self.until(
            lambda: next((question for question in self.questions if label in question.options), None)
        )

    # What a person does

    def call(self, method, **arguments):
        return self._run(getattr(self._agent, method)(**arguments)).result(PATIENCE_SECONDS)

    def new_session(self, servers=()):
        opened = self.call("new_session", cwd=str(self._desk.repo), mcp_servers=list(servers))
        self.id = opened.session_id
        return opened

    def load(self, session, method="load_session"):
        self.id = session
        return self.call(method, session_id=session, cwd=str(self._desk.repo), mcp_servers=[])

    def begin(self, *parts):
        blocks = [s.TextContentBlock(text=part) if isinstance(part, str) else part for part in parts]
        self._prompt = self._run(self._agent.prompt(session_id=self.id, prompt=blocks))

    def stop_reason(self):
        return self._prompt.result(PATIENCE_SECONDS).stop_reason

    def prompt(self, *parts):
        self.begin(*parts)
        return self.stop_reason()

    def _answer(self, question, outcome):
        self._loop.call_soon_threadsafe(lambda: question.answer.done() or question.answer.set_result(outcome))
        self.until(lambda: question not in self.questions)

    def chooses(self, label):
        question = self.question(label)
        self._answer(question, s.AllowedOutcome(option_id=question.options[label].option_id))
        return question

    def cancel(self):
        self.call("cancel", session_id=self.id)
        for question in list(self.questions):
            self._answer(question, s.DeniedOutcome())
        return self.stop_reason()
