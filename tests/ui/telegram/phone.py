"""A person with Telegram, in one chat or topic."""

from tests.ui.telegram.bot_api import OWNER, Message, as_json


class Phone:
    def __init__(self, api, user=OWNER, topic=None):
        self.api, self.user, self.topic = api, user, topic

    @property
    def _sender(self):
        return {"id": self.user, "is_bot": False, "first_name": "Test"}

    @property
    def messages(self):
        own = (
            message
            for message in self.api.messages
            if (message.chat, message.topic) == (self.user, self.topic)
        )
        return [message for message in own if not message.is_deleted]

    def holding(self, text):
        """Not counting a progress message."""
        return [message for message in self.messages if text in message.text and not message.is_quiet]

    def sees(self, text):
        return self.api.until(lambda: self.holding(text))[-1]

    def gets(self, name):
        found = self.api.until(
            lambda: [message for message in self.messages if message.file and message.file[0] == name]
        )
        return found[-1].file[1]

    def writes(self, text=None, **more):
        """Without waiting for the bot."""
        message = as_json(Message(self.api.number(), self.user, self.topic)) | {"from": self._sender}
        self.api.receive(message=message | ({"text": text} if text else {}) | more)

    def says(self, text=None, **more):
        self.writes(text, **more)
        self.api.until(lambda: not self.api.updates)

    def asks(self, text, reply, **more):
        before = len(self.holding(reply))
        self.says(text, **more)
        return self.api.until(lambda: self.holding(reply)[before:])[0]

    def file(self, content, **more):
        self.api.files[name := f"file-{self.api.number()}"] = content
        return {"file_id": name, "file_unique_id": name, "file_size": len(content), **more}

    def button(self, label):
        """The latest with that label, as it is now. It can be pressed after it has been taken away."""
        message = self.api.until(lambda: [message for message in self.messages if label in message.buttons])[
            -1
        ]
        return message, message.buttons[label]

    def taps(self, button):
        """Without waiting for the bot."""
        message, data = self.button(button) if isinstance(button, str) else button
        name = str(self.api.number())
        press = {
            "id": name,
            "from": self._sender,
            "chat_instance": "1",
            "message": as_json(message),
            "data": data,
        }
        self.api.receive(callback_query=press)
        return name

    def presses(self, button):
        """Returns what flashes up."""
        name = self.taps(button)
        self.api.until(lambda: not self.api.updates)
        return self.api.toasts.get(name)
