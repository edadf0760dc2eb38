"""What some well-known programs do with their arguments."""

import re
from collections.abc import Iterator

from supervisor.policy.shell import CommandLine, Words, program

# Read-only programs, each with the prefixes of the options that could write a file or run a program.
_INSPECTING: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("cat", "cd", "cut", "df", "diff", "du", "echo", "grep", "head", "ls", "nl", "pwd"), ()),
    **dict.fromkeys(("realpath", "stat", "tail", "tr", "true", "uname", "wc", "which", "whoami"), ()),
    "rg": ("--pre", "--hostname-bin"),
    "find": ("-delete", "-exec", "-ok", "-fprint", "-fls"),
    **{
        f"git {subcommand}": ("--out", "--ext", "--textc", "--op", "-O")
        for subcommand in ("status", "diff", "log", "show", "blame", "ls-files", "rev-parse", "describe")
    },
    **{
        f"cargo {subcommand}": ("--fix", "--config", "-Z")
        for subcommand in ("test", "check", "clippy", "metadata", "tree")
    },
    "cargo fmt --check": ("--config", "--emit"),
}
# These programs change nothing in a sandbox, though `dangerous-only` asks about them.
_ALSO_LOOKING = ("date", "id", "hostname", "nproc", "printf", "sleep", "test", "basename", "dirname", "file")
_LEAVES_THE_WORKTREE = re.compile(r"(^|=|^-\w+?)[/~]|(^|[/=]|^-\w+?)\.\.(/|$)")
_WRITES_EVERY_OPERAND = ("touch", "mkdir", "tee")
_REMOVES_EVERY_OPERAND = ("rm", "rmdir", "unlink", "mv")
# Options after which an operand is something other than it seems.
_CHANGES_ITS_OPERANDS = {
    **dict.fromkeys(("cp", "ln"), r"--target|-[a-zA-Z]*t"),
    **dict.fromkeys(("touch", "chmod", "chown"), r"--ref|-r$"),
}
_TAKES_A_SCRIPT = ("python", "node", "perl", "ruby", "php", "awk", "sed", "find", "rm", "dd")
_NEEDS_A_SUBCOMMAND = ("git", "npm", "npx", "pnpm", "yarn", "cargo", "uv", "go", "pip", "docker")
# The first argument of these is a file, so it says nothing about the next command.
_HAS_NO_SUBCOMMAND = ("mkdir", "touch", "cp", "mv", "pytest", "mypy", "tsc", "eslint", "prettier", "jest")
_DOWNLOADS = re.compile(
    r"(npm|pnpm|yarn|bun|pip3?|uv|poetry|cargo|go|bundle|composer|dotnet|git)"
    r" (install|ci|add|update|sync|lock|fetch|get|mod|restore)"
    r"|python3? -m pip"
)
_RISKS = {
    **dict.fromkeys(("rm", "rmdir", "unlink", "shred"), "Deletes files."),
    **dict.fromkeys(("chmod", "chown", "chgrp"), "Changes permissions."),
    **dict.fromkeys(("sudo", "doas", "su"), "Asks for more privileges."),
    **dict.fromkeys(("kill", "pkill", "killall"), "Ends processes."),
}


def begins_with(words: Words, prefix: str) -> bool:
    wanted = tuple(prefix.split())
    return words[: len(wanted)] == wanted


def only_inspects(words: Words) -> bool:
    known = next((prefix for prefix in _INSPECTING if begins_with(words, prefix)), None)
    if known is None or (words == ("cd",)):
        return False
    return not any(
        word is None or word.startswith(_INSPECTING[known]) or _LEAVES_THE_WORKTREE.search(word)
        for word in words[1:]
    )


def only_looks(words: Words) -> bool:
    """Whether the command is read-only. Cargo does not count, because it runs the project's code."""
    if words and words[0] in _ALSO_LOOKING:
        return not any(word is None or _LEAVES_THE_WORKTREE.search(word) for word in words[1:])
    return only_inspects(words) and words[0] != "cargo"


def needs_no_rule(words: Words) -> bool:
    """Whether the command may run beside one that a rule allows."""
    return only_looks(words) or only_inspects(words)


def network_prefix_of(words: Words) -> str | None:
    """Returns a prefix only for a package manager's downloads. `curl` could send anything anywhere."""
    prefix = prefix_of(words)
    return prefix if prefix and _DOWNLOADS.fullmatch(prefix) else None


def prefix_of(words: Words) -> str | None:
    """Returns the prefix that stands for "commands like this one", or None if it would allow any code."""
    length = 3 if words[1:2] in (("run",), ("-m",)) else 2
    head = " ".join(word or "?" for word in words[:length])
    name = program(words).rstrip("0123456789.")
    if name in _TAKES_A_SCRIPT and words[1:2] != ("-m",):
        return None
    if name in _ALSO_LOOKING or name in _INSPECTING or name in _RISKS:
        return None
    if words[0] in _HAS_NO_SUBCOMMAND:
        return words[0]
    if len(words) >= length and re.fullmatch(r"[\w./-]+( run| -m)? [a-z][\w:-]*", head):
        return head
    is_plain = length == 2 and name not in _NEEDS_A_SUBCOMMAND and re.fullmatch(r"[\w./-]+", words[0] or "")
    return words[0] if is_plain else None


def visible_writes(line: CommandLine) -> Iterator[tuple[str, bool]]:
    """Yields each path that the line plainly writes, and whether a link there would be followed."""
    moves = any(program(words) in ("cd", "pushd") for words in line.commands)
    found = [(path, True) for path in line.redirected_to]
    for words in line.commands:
        found += _operands_written(words)
    for path, follows in found:
        if path and (not moves or path.startswith(("/", "~"))):
            yield path, follows


def _operands_written(words: Words) -> list[tuple[str | None, bool]]:
    name = program(words)
    options = [word for word in words[1:] if word and word.startswith("-")]
    operands = [word for word in words[1:] if not (word and word.startswith("-"))]
    if name in _CHANGES_ITS_OPERANDS and any(
        re.match(_CHANGES_ITS_OPERANDS[name], option) for option in options
    ):
        return []
    if name in _WRITES_EVERY_OPERAND or name in _REMOVES_EVERY_OPERAND:
        return [(path, name in _WRITES_EVERY_OPERAND) for path in operands]
    if name in ("cp", "ln") and len(operands) > 1:
        return [(operands[-1], name == "cp")]
    if name in ("chmod", "chown"):
        return [(path, True) for path in operands[1:]]
    if name == "sed" and options == ["-i"]:
        # BSD sed takes an empty backup suffix before the script.
        first_file = 2 if operands[:1] == [""] else 1
        return [(path, False) for path in operands[first_file:]]
    return [(word[3:], True) for word in operands if name == "dd" and word and word.startswith("of=")]


def risks(line: CommandLine) -> list[str]:
    found = [_RISKS[program(words)] for words in line.commands if program(words) in _RISKS]
    if not line.understood:
        found.append("Part of it is only known once it runs.")
    return list(dict.fromkeys(found))
