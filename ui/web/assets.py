"""The scripts and styles. Their URL holds a hash of their content, so a browser can cache them for good."""

import hashlib
from pathlib import Path

FOLDER = Path(__file__).parent / "static"
_CONTENT = b"".join(file.read_bytes() for file in sorted(FOLDER.rglob("*")) if file.is_file())
ADDRESS = f"/static-{hashlib.sha256(_CONTENT).hexdigest()[:12]}"
