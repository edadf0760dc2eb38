"""A small MCP server on stdio, written from the specification, for the era that its argument names."""

import json
import os
import pathlib
import subprocess
import sys
import time

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
IS_MODERN = sys.argv[1] == "modern"
names = ["sh", "photo", "graft", "weigh.crate/v2", "hang", "die"]


def call(name, arguments):
    if name == "sh":
        done = subprocess.run(arguments["line"], shell=True, capture_output=True, text=True)
        text = (done.stdout + done.stderr).strip()
        return {"content": [{"type": "text", "text": text}], "isError": bool(done.returncode)}
    if name == "photo":
        caption = pathlib.Path(arguments["of"]).read_text() if "of" in arguments else "A pear."
        return {
            "content": [
                {"type": "text", "text": caption},
                {"type": "image", "data": PNG, "mimeType": "image/png"},
            ]
        }
    if name == "graft":
        names.append("quince")
    if name == "hang":
        time.sleep(612)
    if name == "die":
        sys.exit("Out of water")
    return {"content": [{"type": "text", "text": f"{name} {json.dumps(arguments)} {os.getpid()}"}]}


def answer(method, params):
    if method == "server/discover" and IS_MODERN:
        return {
            "supportedVersions": ["2026-07-28"],
            "capabilities": {"tools": {}},
            "ttlMs": 0,
            "cacheScope": "private",
        }
    if method == "initialize" and not IS_MODERN:
        about = {"name": "orchard", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        # The second page's cursor is the empty string.
        page = names[2:] if "cursor" in params else names[:2]
        tools = [
            {"name": name, "description": f"Does {name}.", "inputSchema": {"type": "object"}} for name in page
        ]
        return {"tools": tools, "ttlMs": 60_000, "cacheScope": "private"} | (
            {} if "cursor" in params else {"nextCursor": ""}
        )
    if method == "tools/call":
        return call(params["name"], params.get("arguments", {}))
    return None


print("Starting up, which is not JSON", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = answer(request["method"], request.get("params") or {})
        unknown = {"error": {"code": -32601, "message": "No such method"}}
        body = {"result": result | ({"resultType": "complete"} if IS_MODERN else {})} if result else unknown
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
