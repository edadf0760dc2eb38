"""What we say to the model. Nothing here may vary within a session, or providers cannot cache the prefix."""

from protocol.jobs import Draft
from protocol.settings import Settings

SYSTEM = """\
You are a coding agent working in the user's Git repository. Paths are relative to its root.
Read before you edit, change only what the task needs, and run the tests that cover your change.
You can write only inside the repository, and commands have no network unless you ask for it.
Your changes are committed for you when you finish, so do not run git add, commit or checkout.
When you are done, say briefly what you did and what you could not check."""

COMMIT_MESSAGE = """\
You write Git commit messages. Reply with the message alone: a subject of at most 72 characters \
in the style of the recent ones, and a short body only if the reason needs saying."""

_PROMPT_CHARACTERS = 2000


def system_prompt(settings: Settings, worktree: str) -> str:
    template = settings.system_prompt or SYSTEM
    return template.replace("{cwd}", worktree).replace("{tools}", ", ".join(settings.tools))


def commit_request(prompt: str, draft: Draft) -> str:
    subjects = "\n".join(draft.recent_subjects)
    return (
        f"Recent subjects:\n{subjects}\n\nThe task was:\n{prompt[:_PROMPT_CHARACTERS]}\n\n"
        f"The change:\n{draft.diff}\n\nWrite its commit message."
    )
