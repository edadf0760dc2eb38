"""What a person is shown before a commit runs outside the sandbox."""

import os
import re

from protocol.frames import MIB
from protocol.paths import printable
from protocol.session import Session
from protocol.views import HookReview
from supervisor.checkpoints import compare
from supervisor.worktrees.workspace import Workspace

# The files of the usual hook managers, ignored ones too.
_HOOK_FILE = re.compile(
    rb"(^|/)(\.husky/|\.githooks/|\.?lefthook|\.pre-commit-|\.lintstagedrc|lint-staged\.|\.gitattributes$)"
    rb"|^(package\.json$|node_modules/\.bin/)"
)


async def review_hooks(workspace: Workspace, session: Session) -> HookReview:
    now = await workspace.capture()
    first = next(
        (turn.spans[0].before for turn in session.started_turns if turn.spans and not turn.expired), now
    )
    configured = await workspace.worktree.git.configured_hooks_path()
    folder = os.path.relpath(
        os.path.join(bytes(workspace.worktree.path), configured), bytes(workspace.worktree.path)
    )
    delta = await workspace.read(lambda store: compare.between(store, first, now))
    files = {
        path: sides
        for path, sides in delta.items()
        if any(map(compare.is_content, sides)) and (_HOOK_FILE.search(path) or path.startswith(folder + b"/"))
    }
    diff = await workspace.read(lambda store: compare.as_diff(store, files, MIB))
    return HookReview(files=list(map(printable, files)), diff=diff, digest=now)
