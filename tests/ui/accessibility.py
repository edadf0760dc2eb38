"""axe-core, which `scripts/test` installs beside the test environment."""

import sys
from pathlib import Path

from tests.support.needs import need

_AXE = Path(sys.prefix, "node/node_modules/axe-core/axe.min.js")


def violations(page, themes=("light", "dark")):
    """The serious ones, in each theme."""
    need(_AXE.exists(), "axe-core")
    if not page.evaluate("'axe' in window"):
        page.evaluate(f"() => {{ {_AXE.read_text()} }}")
    found = []
    for position, theme in enumerate(themes):
        page.emulate_media(color_scheme=theme)
        options = {"resultTypes": ["violations"], "preload": False}
        options |= {"runOnly": ["color-contrast"]} if position else {}
        found += [
            f"{theme}: {rule['id']}: {node['html'][:200]}"
            for rule in page.evaluate("options => axe.run(options)", options)["violations"]
            for node in rule["nodes"]
            if rule["impact"] in ("serious", "critical")
        ]
    return found
