"""`plan.json`: tasks, what each waits for, and which model takes it."""

import graphlib
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from protocol.errors import Code, Refusal
from protocol.preferences import ModelRef
from supervisor.base.wording import as_name
from supervisor.workflows.documents import markdown_table

MAX_TASKS = 50


class Task(msgspec.Struct, frozen=True, rename="camel"):
    id: str
    title: str = ""
    prompt: str = ""
    role: str = "code"
    complexity: Literal["low", "medium", "high"] = "medium"
    depends_on: tuple[str, ...] = ()
    acceptance: tuple[str, ...] | str = ()
    assigned_model: ModelRef | None = None
    effort: str | None = None
    status: Literal["pending", "running", "done", "failed", "unverified", "skipped"] = "pending"
    result: str | None = None
    last_error: str | None = None

    @property
    def stated_criteria(self) -> list[str]:
        return list(filter(None, (self.acceptance,) if isinstance(self.acceptance, str) else self.acceptance))

    @property
    def criteria(self) -> list[str]:
        return self.stated_criteria or [f"This was carried out: {self.prompt or self.title or self.id}"]

    def judged(self, met: list[bool | None], answer: str, *, has_changed_files: bool) -> "Task":
        verdicts = list(zip(self.criteria, met, strict=True))
        answered = replace(self, result=answer)
        if unmet := [text for text, is_met in verdicts if is_met is False]:
            return replace(answered, status="failed", last_error=f"Not met: {'; '.join(unmet)}")
        if unknown := [text for text, is_met in verdicts if is_met is None]:
            return replace(answered, status="unverified", last_error=f"Not known: {'; '.join(unknown)}")
        if self.role in ("code", "docs") and not has_changed_files:
            return replace(answered, status="unverified", last_error="It changed no file.")
        return replace(answered, status="done", last_error=None)


class Plan(msgspec.Struct, frozen=True, rename="camel", kw_only=True):
    version: Literal[1] = 1
    goal: str = ""
    created_at: str = ""
    planner: ModelRef | None = None
    tasks: tuple[Task, ...]

    def next_task(self) -> Task | None:
        done = {task.id for task in self.tasks if task.status == "done"}
        unfinished = (task for task in self.tasks if task.status in ("pending", "running"))
        return next((task for task in unfinished if done.issuperset(task.depends_on)), None)

    def to_try_again(self) -> "Plan":
        again = (
            replace(task, status="pending", last_error=None)
            if task.status in ("failed", "unverified")
            else task
            for task in self.tasks
        )
        return replace(self, tasks=tuple(again))

    def with_task(self, changed: Task) -> "Plan":
        return replace(self, tasks=tuple(changed if task.id == changed.id else task for task in self.tasks))

    def prompt_for(self, task: Task) -> str:
        earlier = (
            f"- {other.title or other.id}: {(other.result or '')[:400]}"
            for other in self.tasks
            if other.id in task.depends_on
        )
        parts = {
            "": f"{task.title}\n\n{task.prompt}".strip() or task.id,
            f"This is one task ({task.role}) of a plan. Do only this task. The plan's goal: ": self.goal,
            "It is done when:\n": "\n".join(f"- {criterion}" for criterion in task.stated_criteria),
            "Earlier tasks found:\n": "\n".join(earlier),
        }
        return "\n\n".join(lead + text for lead, text in parts.items() if text)

    def as_json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self)).decode() + "\n"

    def as_table(self) -> str:
        rows = [
            [task.id, task.status, task.complexity, ", ".join(task.depends_on), task.last_error or task.title]
            for task in self.tasks
        ]
        return markdown_table(["Task", "Status", "Complexity", "After", "What"], rows)


def checked(given: dict[str, Any]) -> Plan:
    def invalid(why: object) -> Refusal:
        return Refusal(Code.BAD_REQUEST, f"The plan is not valid: {why}.")

    try:
        plan = msgspec.convert(given, Plan)
    except msgspec.ValidationError as error:
        raise invalid(error) from None
    tasks = tuple(
        replace(task, id=as_name(task.id), depends_on=tuple(map(as_name, task.depends_on)))
        for task in plan.tasks
    )
    graph = {task.id: task.depends_on for task in tasks}
    if not 0 < len(tasks) <= MAX_TASKS or len(graph) != len(tasks) or "" in graph:
        raise invalid(f"it needs 1 to {MAX_TASKS} tasks, each with an id of its own")
    if unknown := sorted({name for names in graph.values() for name in names} - graph.keys()):
        raise invalid(f"there is no task {unknown[0]!r}")
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        raise invalid(f"its tasks wait for each other ({' > '.join(error.args[1])})") from None
    return replace(plan, tasks=tasks)
