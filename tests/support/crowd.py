"""A model that answers several conversations at once, each by its own script."""

import threading

from tests.support.model import says


def by_prompt(desk, scripts):
    """`scripts` maps a word of a conversation's latest prompt to its answers, one for each step."""

    def choose(request):
        roles = [message["role"] for message in request["messages"]]
        prompts = [(n, m["content"]) for n, m in enumerate(request["messages"]) if m["role"] == "user"]
        for position, prompt in reversed(prompts):
            for word, answers in scripts.items():
                if word in str(prompt).rpartition("\n\n")[2]:
                    step = roles[position:].count("assistant")
                    return answers[step] if step < len(answers) else says(f"Done with {word}.")
        return says("Done.")

    desk.model.choose = choose


class Meeting(threading.Event):
    """In an answer, it holds the stream back until this many answers have reached it."""

    def __init__(self, count):
        super().__init__()
        self._count = count
        self._arrived = set()

    def wait(self, timeout=None):
        self._arrived.add(threading.current_thread())
        if len(self._arrived) >= self._count:
            self.set()
        return super().wait(timeout)


def last_request_about(desk, word):
    """The messages of the latest request whose first prompt has the word, as one text."""
    found = [r for r in desk.model.requests if word in str(r["messages"][1]["content"]).rpartition("\n\n")[2]]
    return "\n".join(str(message["content"]) for message in found[-1]["messages"])
