"""Telegram's Bot API on loopback. It refuses what the real one is documented to refuse."""

import contextlib
import dataclasses
import email.parser
import email.policy
import itertools
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote

from tests.support.desk import PATIENCE_SECONDS

TOKEN = "700100:planted-bot-token_0123456789abcdef"
OWNER, STRANGER = 2**51 + 5, 77
SPEED = 50
"""How much faster than real time the clock of the client and of this server runs."""
MEGABYTE = 1000 * 1000
_STYLES = ("bold", "italic", "strikethrough", "code", "pre")
_PACED = ("sendMessage", "sendDocument", "editMessageText", "editMessageReplyMarkup")


class Refused(Exception):
    def __init__(self, status, description, **parameters):
        self.status = status
        self.body = {"ok": False, "error_code": status, "description": description, "parameters": parameters}


def too_many(seconds):
    return Refused(429, f"Too Many Requests: retry after {seconds}", retry_after=seconds)


@dataclasses.dataclass
class Message:
    id: int
    chat: int
    topic: int | None
    text: str = ""
    entities: list = dataclasses.field(default_factory=list)
    buttons: dict = dataclasses.field(default_factory=dict)
    file: tuple | None = None
    is_quiet: bool = False
    is_deleted: bool = False

    def styled(self, style):
        encoded = self.text.encode("utf-16-le")
        spans = (
            (2 * e["offset"], 2 * (e["offset"] + e["length"])) for e in self.entities if e["type"] == style
        )
        return [encoded[start:end].decode("utf-16-le") for start, end in spans]


def parse_form(headers, body):
    """A file is its name and its content."""
    if "multipart" not in (kind := headers.get("Content-Type", "")):
        return dict(parse_qsl(body.decode()))
    parser = email.parser.BytesParser(policy=email.policy.HTTP)
    parts = parser.parsebytes(f"Content-Type: {kind}\r\n\r\n".encode() + body).iter_parts()
    return {
        part.get_param("name", header="content-disposition"): (
            part.get_filename(),
            part.get_payload(decode=True),
        )
        if part.get_filename()
        else part.get_payload(decode=True).decode()
        for part in parts
    }


class BotApi:
    def __init__(self):
        self.token = TOKEN
        self.updates = []
        """Those that no offset has confirmed."""
        self.messages = []
        self.calls = []
        self.toasts = {}
        self.files = {}
        self.breaches = []
        """Of a documented limit. Each fails the test."""
        self.deleted_topics = set()
        self.interfere = lambda method, fields: None
        """May raise `Refused`, or `ConnectionError` to hang up."""
        self.transcriptions = []
        self.transcribe = lambda: (200, {"text": " Pick the pears. "})
        self.next_update = 1000
        self.changed = threading.Condition()
        self._numbers = itertools.count(1)
        self._sent_at = {}
        self._closed = False
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        with self.changed:
            self._closed = True
            self.changed.notify_all()
        self._server.shutdown()
        self._server.server_close()
        assert self.breaches == []

    def until(self, probe):
        with self.changed:
            found = self.changed.wait_for(probe, PATIENCE_SECONDS)
            assert found, "it never happened:\n" + "\n".join(map(repr, self.messages))[-6000:]
            return found

    def number(self):
        return next(self._numbers)

    def receive(self, **update):
        with self.changed:
            self.next_update += 1
            self.updates.append({"update_id": self.next_update, **update})
            self.changed.notify_all()

    def answer(self, token, method, fields):
        with self.changed:
            self.calls.append((method, fields))
            self.changed.notify_all()
        self.interfere(method, fields)
        with self.changed:
            if token != self.token:
                raise Refused(401, "Unauthorized")
            if method in _PACED:
                self._pace(fields["chat_id"])
            try:
                return getattr(self, f"_{method}")(fields)
            finally:
                self.changed.notify_all()

    def _require(self, holds, description):
        if not holds:
            self.breaches.append(description)
            raise Refused(400, f"Bad Request: {description}")

    def _pace(self, chat):
        if (time.monotonic() - self._sent_at.get(chat, 0)) * SPEED < 0.9:
            self.breaches.append("more than one message a second")
            raise too_many(1)
        self._sent_at[chat] = time.monotonic()

    def _getMe(self, _):
        self._sent_at.clear()  # A client that has just started cannot know when the last one sent.
        return {"id": 700100, "is_bot": True, "first_name": "Orchard", "username": "orchard_bot"}

    def _setMyCommands(self, fields):
        for command in json.loads(fields["commands"]):
            name = command["command"]
            self._require(name.isalnum() and name.islower() and len(name) <= 32, "BOT_COMMAND_INVALID")
            self._require(1 <= len(command["description"]) <= 256, "BOT_COMMAND_DESCRIPTION_INVALID")
        return True

    def _getUpdates(self, fields):
        self.updates[:] = [
            update for update in self.updates if update["update_id"] >= int(fields.get("offset", 0))
        ]
        self.changed.notify_all()
        self.changed.wait_for(lambda: self.updates or self._closed, int(fields.get("timeout", 0)) / SPEED)
        return self.updates[:100]

    def _getFile(self, fields):
        self._require(len(content := self.files[fields["file_id"]]) <= 20 * MEGABYTE, "file is too big")
        name = fields["file_id"]
        return {
            "file_id": name,
            "file_unique_id": name,
            "file_size": len(content),
            "file_path": f"files/{name}",
        }

    def _answerCallbackQuery(self, fields):
        self._require(len(fields.get("text", "")) <= 200, "MESSAGE_TOO_LONG")
        self.toasts[fields["callback_query_id"]] = fields.get("text", "")
        return True

    def _text(self, fields):
        text, entities = fields.get("text", ""), json.loads(fields.get("entities", "[]"))
        encoded = text.encode("utf-16-le")
        self._require(text.strip(), "message text is empty")
        self._require(len(encoded) <= 2 * 4096, "message is too long")
        self._require("parse_mode" not in fields, "this server parses no markup")
        self._require(json.loads(fields["link_preview_options"])["is_disabled"], "a link would be fetched")
        self._require(len(entities) <= 100, "ENTITIES_TOO_LONG")
        ranges = [
            (entity["offset"], entity["offset"] + entity["length"], entity["type"]) for entity in entities
        ]
        for start, end, kind in ranges:
            self._require(kind in _STYLES and 0 <= start < end <= len(encoded) // 2, "can't parse entities")
            cuts = (encoded[2 * edge + 1 : 2 * edge + 2] for edge in (start, end))
            self._require(
                not any(b"\xdc" <= high_byte <= b"\xdf" for high_byte in cuts), "entity splits a character"
            )
            overlapping = sum(other[0] < end and start < other[1] for other in ranges)
            self._require(kind not in ("code", "pre") or overlapping == 1, "code overlaps another entity")
        return {"text": text, "entities": entities, "buttons": self._buttons(fields)}

    def _buttons(self, fields):
        rows = json.loads(fields.get("reply_markup", "{}")).get("inline_keyboard", [])
        keys = [key for row in rows for key in row]
        self._require(len(keys) <= 100, "reply markup is too long")
        for key in keys:
            self._require(
                key["text"] and 1 <= len(key["callback_data"].encode()) <= 64, "BUTTON_DATA_INVALID"
            )
        return {key["text"]: key["callback_data"] for key in keys}

    def _new(self, fields, **content):
        topic = int(fields.get("message_thread_id", 0)) or None
        if topic in self.deleted_topics:
            raise Refused(400, "Bad Request: message thread not found")
        is_quiet = fields.get("disable_notification") == "true"
        self.messages.append(
            Message(self.number(), int(fields["chat_id"]), topic, is_quiet=is_quiet, **content)
        )
        return as_json(self.messages[-1])

    def _sendMessage(self, fields):
        return self._new(fields, **self._text(fields))

    def _sendDocument(self, fields):
        self._require(0 < len(fields["document"][1]) <= 50 * MEGABYTE, "file is empty or too big")
        return self._new(fields, file=fields["document"])

    def _change(self, fields, **content):
        named = int(fields["message_id"]), int(fields["chat_id"]), False
        message = next(
            (message for message in self.messages if (message.id, message.chat, message.is_deleted) == named),
            None,
        )
        if message is None:
            raise Refused(400, "Bad Request: message not found")
        if dataclasses.replace(message, **content) == message:
            raise Refused(400, "Bad Request: message is not modified")
        vars(message).update(content)
        return as_json(message)

    def _editMessageText(self, fields):
        return self._change(fields, **self._text(fields))

    def _editMessageReplyMarkup(self, fields):
        return self._change(fields, buttons=self._buttons(fields))

    def _deleteMessage(self, fields):
        return bool(self._change(fields, is_deleted=True))


def as_json(message):
    topic = {"message_thread_id": message.topic, "is_topic_message": True} if message.topic else {}
    return {"message_id": message.id, "date": 1, "chat": {"id": message.chat, "type": "private"}, **topic}


def _handler(api):
    class Handler(BaseHTTPRequestHandler):
        disable_nagle_algorithm = True

        def log_message(self, *_):
            pass

        def handle(self):
            with contextlib.suppress(ConnectionError):
                super().handle()

        def reply(self, status, content):
            body = content if isinstance(content, bytes) else json.dumps(content).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self):
            folder, _, name = unquote(self.path).rpartition("/")
            self.reply(*(200, api.files[name]) if folder == f"/file/bot{api.token}/files" else (404, b""))

        def do_POST(self):
            length = int(self.headers.get("Content-Length", 0))
            if len(body := self.rfile.read(length)) < length:
                return None
            fields = parse_form(self.headers, body)
            if self.path == "/v1/audio/transcriptions":
                api.transcriptions.append((self.headers.get("Authorization"), fields))
                return self.reply(*api.transcribe())
            token, _, method = unquote(self.path).removeprefix("/bot").partition("/")
            try:
                return self.reply(200, {"ok": True, "result": api.answer(token, method, fields)})
            except Refused as refused:
                return self.reply(refused.status, refused.body)

    return Handler
