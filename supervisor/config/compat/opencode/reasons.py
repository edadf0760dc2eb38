"""Why a key of OpenCode's config has no effect here."""

_BY_KEYS = {
    "autoupdate update": "TinyHarness never updates itself",
    "share autoshare enterprise": "Nothing is uploaded for sharing",
    "plugin plugins": "Plugins are not run. Hooks and your own tools do that work here",
    "tool": "These tools are TypeScript. Give each a manifest in our own `tools` folder",
    "lsp": "No language server is run. `linters` gives the model such findings",
    "theme themes keybinds tui layout username": "Appearance and keys are set with `display`",
    "shell": "Commands run in Bash, which is what approval can read",
    "snapshot snapshots": "Undo and recovery need checkpoints, so they are always taken",
    "watcher": "No files are watched",
    "worktree": "Worktrees are kept in the data folder",
    "compaction": "Compaction is set with `context`",
    "warming cache": "No paid request is sent only to keep a cache",
    "media attachment": "Images are sent as they are, up to a fixed limit",
    "tool_output": "Each tool has its own limit on output",
    "references reference": "Open a folder to the model with an allow rule, such as `read:~/docs`",
    "server logLevel": "The service has its own settings",
    "temperature top_p": "Give it in the model's `options`, under `models`",
    "color hidden": "Agents are listed plainly",
    "codemode": "A server's tools are called directly, and loaded on demand if there are many",
    "protocol": "The version is agreed with the server",
    "pool": "Each session has its own connection",
    "urls": "Skills are not downloaded",
    "transport": "Replies are streamed over HTTP",
    "headers": "Only a provider has headers, and not one of its models",
    "capabilities compatibility": "What a model can do is asked of its server, or set under `models`",
    "experimental": "OpenCode's experiments are not followed",
}
_REASONS = {key: reason for keys, reason in _BY_KEYS.items() for key in keys.split()}
_REASONS["tools"] = _REASONS["tool"]


def for_key(dotted: str) -> str:
    """The innermost part of the key that has a reason decides."""
    known = (_REASONS[name] for name in reversed(dotted.split(".")) if name in _REASONS)
    return next(known, "TinyHarness has no such setting") + "."
