"""The `skill` tool."""

from protocol.tools.tool import Text, Tool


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
