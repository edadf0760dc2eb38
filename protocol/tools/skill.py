"""The `skill` tool."""

from protocol.tools.tool import Data, Text, Tool


class Skill(Tool, frozen=True):
    """Load one of the listed skills when the task calls for it, or a file that comes with it."""

    name = "skill"
    availability = "internal"
    verb = "Load the skill"
    subject_argument = "skill"

    skill: Text
    file: str = "SKILL.md"

    @property
    def permission_subjects(self) -> list[str]:
        return [self.skill]

    @classmethod
    def text(cls, arguments: Data, result: Data) -> str:
        lines = [result["content"]]
        if folder := result.get("folder"):
            lines.append(f"[This skill's folder is {folder}. Paths in its text start there.]")
        if files := result.get("files"):
            lines.append(f"[Its other files: {', '.join(files)}]")
        return "\n".join(lines)
