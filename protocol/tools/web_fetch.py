"""The `web_fetch` tool."""

from typing import Annotated

from msgspec import Meta

from protocol.states import Effect
from protocol.tools.display import CallDisplay, Found
from protocol.tools.tool import Data, Text, Tool


class WebFetch(Tool, frozen=True):
    """Fetch a web page as Markdown. The user is asked first."""

    name = "web_fetch"
    effect = Effect.FETCH
    permission_names = ("webfetch",)
    verb = "Fetch"
    kind = "fetch"
    approval_question = "Fetch this page?"
    subject_argument = "url"

    url: Text
    max_bytes: Annotated[int, Meta(ge=1024, le=524288)] = 65536
    private: Annotated[bool, Meta(description="It is on the local network")] = False

    @property
    def permission_subjects(self) -> list[str]:
        url = self.url.lower()
        return [self.url, url, f"{url}/", url.partition("://")[2], f"{url}/".partition("://")[2]]

    @classmethod
    def text(cls, arguments: Data, result: Data) -> str:
        status = "" if result["status"] == 200 else f"[Status {result['status']}]\n"
        more = "\n[The page goes on. Raise max_bytes for more.]" if result["truncated"] else ""
        return f"{status}{result['body']}{more}" or "The page is empty."

    @classmethod
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        if "body" not in result:
            return super().display(arguments, result)
        return Found(str(result["body"]))
