"""The hooks that a launcher passes in through SmallHarness's environment variables."""

import json
from collections.abc import Mapping
from pathlib import Path

from supervisor.config.files import mistake, read_text

_INLINE = "SMALL_HARNESS_MANAGED_HOOKS_JSON"
_FILE = "SMALL_HARNESS_MANAGED_HOOKS_FILE"


def are_given(environment: Mapping[str, str]) -> bool:
    return any(environment.get(name, "").strip() for name in (_INLINE, _FILE))


def read(environment: Mapping[str, str]) -> tuple[dict[str, list[object]], str]:
    """Returns the groups of hooks by event, and the prefix of their keys.

    A document that cannot be read is refused, because whoever set it relies on it.
    """
    texts = {_INLINE: environment.get(_INLINE, "")}
    if name := environment.get(_FILE, "").strip():
        path = Path(environment.get("PWD", "/"), name)
        if not path.is_file():
            raise mistake(_FILE, f"there is no file {path}")
        texts[str(path)] = read_text(path)
    label = None
    events = dict[str, list[object]]()
    for place, text in texts.items():
        if not text.strip():
            continue
        try:
            document = json.loads(text)
            source = document.pop("source", None)
            label = label or source
            for event, groups in document.get("hooks", document).items():
                events.setdefault(event, []).extend(groups if isinstance(groups, list) else [groups])
        except (ValueError, AttributeError, TypeError, RecursionError) as error:
            raise mistake(place, f"this is not a JSON object of hooks ({error})") from None
    return events, f"managed-launch:{label or 'launch'}"
