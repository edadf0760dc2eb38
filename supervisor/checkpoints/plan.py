"""Plans a restore: which of the wanted changes can be made without overwriting anyone else's."""

import dataclasses
from collections.abc import Collection

from supervisor.checkpoints.compare import Delta, Difference, Tree, is_busy, is_folder
from supervisor.checkpoints.store import Kind, Node


@dataclasses.dataclass
class FilePlan:
    changes: Delta = dataclasses.field(default_factory=dict)
    conflicts: set[bytes] = dataclasses.field(default_factory=set)
    busy: set[bytes] = dataclasses.field(default_factory=set)
    """The paths that are left alone because a checkpoint lacks their content."""

    def refuse(self, path: bytes) -> None:
        del self.changes[path]
        self.conflicts.add(path)


def plan_files(
    wanted: Delta, now: Tree, barred: Collection[bytes] = (), *, resuming: bool = False
) -> FilePlan:
    """Plans to change a path only from the state that `wanted` expects. One already changed is skipped."""
    plan = FilePlan()
    for path, sides in wanted.items():
        start, end = map(_restorable, sides)
        present = now.node(path)
        if any(map(is_busy, (start, present, end))):
            plan.busy.add(path)
            continue
        if start == end or _restorable(present) == end:
            continue
        plan.changes[path] = Difference(present, end)
        if path in barred or not (present == start or (resuming and _is_halfway(start, present, end))):
            plan.refuse(path)

    for path, (present, end) in sorted(plan.changes.items(), reverse=True):
        if is_folder(present) and not is_folder(end) and not _is_emptied(plan, now, path):
            # A folder with someone else's file in it simply stays, unless something must take its place.
            if end:
                plan.refuse(path)
            else:
                del plan.changes[path]
    for path, (_, end) in sorted(plan.changes.items()):
        parent = path.rpartition(b"/")[0]
        parent_node = plan.changes[parent].after if parent in plan.changes else now.node(parent)
        if end and parent and not is_folder(parent_node):
            plan.refuse(path)
    return plan


def _restorable(node: Node | None) -> Node | None:
    """Sockets and FIFOs are neither made nor removed."""
    return None if node and node.kind is Kind.SPECIAL else node


def _is_halfway(start: Node | None, present: Node | None, end: Node | None) -> bool:
    """A folder cannot be swapped with a file in one step, and gets its permissions last."""
    if present is None:
        return is_folder(start) != is_folder(end)
    return is_folder(present) and (is_folder(start) or is_folder(end))


def _is_emptied(plan: FilePlan, now: Tree, folder: bytes) -> bool:
    children = (plan.changes.get(folder + b"/" + name) for name in now.children(folder))
    return all(child and child.after is None for child in children)
