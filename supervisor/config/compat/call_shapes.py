"""Takes a call that a model wrote in another harness's shape, where its meaning is plain.

Any other argument makes the call fail with its name. None is dropped in silence.
"""

import contextlib
import functools
import re
import shlex
from typing import Any

import msgspec
from msgspec import inspect
from msgspec.structs import replace

from protocol.bounded_json import decode_shallow
from protocol.conversation import ToolCall
from protocol.tools import TOOLS
from protocol.tools.outcome import ToolError

Arguments = dict[str, Any]

# Names are compared without their case, hyphens and underscores.
_TOOL_NAMES = {
    "shell": "bash runshellcommand execcommand shellcommand executecommand executebash runterminalcmd",
    "file_read": "read readfile view",
    "file_write": "write writefile createfile writetofile",
    "file_edit": "edit multiedit editfile replace strreplace searchreplace",
    "grep": "searchfilecontent grepsearch grepfiles",
    "list_dir": "ls list listdirectory listfiles",
    "update_plan": "todowrite writetodos",
    "apply_patch": "patch",
    "task": "agent subagent",
    "process": "bashoutput writestdin",
}
_ARGUMENT_NAMES = {
    "path": "filepath file filename targetfile absolutepath dirpath directory targetdirectory",
    "old_text": "oldstring oldstr",
    "new_text": "newstring newstr",
    "content": "contents filetext",
    "command": "cmd",
    "workdir": "cwd directory dirpath workingdirectory",
    "background": "runinbackground isbackground",
    "pattern": "globpattern",
    "glob": "include includepattern filepattern",
    "ignoreCase": "i caseinsensitive",
    "limit": "headlimit maxresults",
    "offset": "startline linestart",
    "patch": "input patchtext diff",
    "steps": "todos plan",
    "step": "content description",
    "task": "prompt",
    "agent": "subagenttype",
    "skill": "name",
    "id": "bashid shellid sessionid processid",
    "input": "chars stdin",
}
# These only say why the model makes a call, or label a plan's step. They stay in the record.
_COMMENTS = ("description", "explanation", "justification", "activeform", "priority")
_EDITOR_COMMANDS = {"view": "file_read", "create": "file_write", "str_replace": "file_edit"}
_PATCH_IN_A_COMMAND = re.compile(
    r"(?s)\s*apply_patch\s+(?:<<\s*(['\"]?)(\w+)\1\n|')"
    r"(\*\*\* Begin Patch\n.*\n\*\*\* End Patch)\s*(?:\2|')\s*"
)
_SHELLS_IN_SECONDS = ("shell", "executebash", "executecommand")
_A_DAY_IN_SECONDS = 86_400
_TOO_LONG = _A_DAY_IN_SECONDS * 1000
_type_of = functools.cache(inspect.type_info)


def _plain(name: str) -> str:
    return re.sub("[-_]", "", name).lower()


_OUR_NAMES = {other: name for name in TOOLS for other in (_plain(name), *_TOOL_NAMES.get(name, "").split())}


def translated(call: ToolCall) -> ToolCall:
    """Returns the call in our own shape, or with a `problem` that names the argument which has none."""
    given = {name: value for name, value in call.arguments.items() if value is not None}
    name = _OUR_NAMES.get(_plain(call.name))
    if _plain(call.name) in ("strreplaceeditor", "strreplacebasededittool"):
        name = _EDITOR_COMMANDS.get(str(given.pop("command", "")))
    if name is None or call.problem:
        return call
    if name == "shell":
        _reshape_shell(given, _plain(call.name))
        if given.keys() <= {"command", "workdir"} and (patch := _patch_in(given.get("command"))):
            name = "apply_patch"
            given = {"patch": patch, "path": given.get("workdir", ".")}
    elif reshape := _RESHAPERS.get(name):
        reshape(given)
    try:
        return replace(call, name=name, arguments=_conformed(given, _type_of(TOOLS[name]), name))
    except ToolError as error:
        return replace(call, name=name, problem=f"{error} Nothing was done.")


def _conformed(value: Any, expected: inspect.Type, tool: str) -> Any:
    """Gives each argument our name for it, at every depth. Types are checked later."""
    match expected:
        case inspect.Metadata():
            return _conformed(value, expected.type, tool)
        case inspect.UnionType():
            structs = [option for option in expected.types if isinstance(option, inspect.StructType)]
            return _conformed(value, structs[0], tool) if structs else value
        case inspect.VarTupleType():
            if isinstance(value, str) and value.lstrip().startswith("["):  # Some models quote a list.
                with contextlib.suppress(msgspec.DecodeError):
                    value = decode_shallow(value.encode(), object)
            if isinstance(value, list):
                return [_conformed(item, expected.item_type, tool) for item in value]
        case inspect.StructType() if isinstance(value, dict):
            return _with_our_names(value, {field.encode_name: field.type for field in expected.fields}, tool)
    return value


def _with_our_names(given: Arguments, fields: dict[str, inspect.Type], tool: str) -> Arguments:
    ours = {other: name for name in fields for other in _ARGUMENT_NAMES.get(name, "").split()}
    ours |= {_plain(name): name for name in fields}
    named: Arguments = {}
    for name, value in given.items():
        our_name = ours.get(_plain(name))
        if value is None:
            continue
        if _plain(name) in _COMMENTS and (our_name is None or our_name in given):
            named[name] = value
        elif our_name is None:
            raise ToolError(f"{tool} has no argument `{name[:80]}`. It takes {', '.join(fields)}.")
        else:
            conformed = _conformed(value, fields[our_name], tool)
            if named.setdefault(our_name, conformed) != conformed:
                raise ToolError(f"`{our_name}` is given twice, once under another name.")
    return named


def _take(given: Arguments, *names: str, of: type | tuple[type, ...]) -> Any:
    """Removes and returns the first argument that has one of these names and this type."""
    found = (name for name, value in given.items() if _plain(name) in names and isinstance(value, of))
    name = next(found, None)
    return None if name is None else given.pop(name)


def _reshape_shell(given: Arguments, called: str) -> None:
    lists = [name for name, value in given.items() if name in ("command", "cmd") and isinstance(value, list)]
    for name in lists:
        words = given[name]
        is_a_script = len(words) == 3 and words[0] in ("bash", "/bin/bash") and words[1] in ("-c", "-lc")
        given[name] = words[2] if is_a_script else shlex.join(map(str, words))
    if "cmd" in given and "command" not in given:
        given["command"] = given.pop("cmd")
    if "timeout" not in given and (milliseconds := _take(given, "timeoutms", of=(int, float))):
        given["timeout"] = _seconds(min(milliseconds, _TOO_LONG) / 1000)
    elif re.fullmatch(r"[0-9]+(\.[0-9]+)?", str(given.get("timeout"))):
        timeout = min(float(str(given["timeout"])), _TOO_LONG)
        # A small number means seconds to any tool, and more than a day means milliseconds.
        counts_milliseconds = bool(lists) or called not in _SHELLS_IN_SECONDS
        is_milliseconds = timeout >= 1000 if counts_milliseconds else timeout > _A_DAY_IN_SECONDS
        given["timeout"] = _seconds(timeout / 1000 if is_milliseconds else timeout) if timeout else 0


def _seconds(timeout: float) -> int:
    return max(round(timeout), 1)


def _patch_in(command: object) -> str | None:
    """Finds the patch in a command that only runs Codex's `apply_patch` program."""
    found = _PATCH_IN_A_COMMAND.fullmatch(command) if isinstance(command, str) else None
    if found is None:
        return None
    if found[2]:
        return found[3]
    with contextlib.suppress(ValueError):
        words = shlex.split(found[0])
        return words[1] if len(words) == 2 else None
    return None


def _reshape_read(given: Arguments) -> None:
    match given.get("view_range"):
        case [int(first), int(last)] if given.keys().isdisjoint(("offset", "limit")):
            del given["view_range"]
            given |= {"offset": first} | ({"limit": last - first + 1} if last > 0 else {})
    if "offset" not in given and (start := _take(given, "startline", "linestart", of=int)) is not None:
        given["offset"] = start
    if given.get("offset") == 0:
        given["offset"] = 1
    offset = given.get("offset", 1)
    if (
        "limit" not in given
        and isinstance(offset, int)
        and (end := _take(given, "endline", "lineend", of=int))
    ):
        given["limit"] = end - offset + 1


def _reshape_edit(given: Arguments) -> None:
    """Most harnesses take one edit, with its fields beside the path."""
    if isinstance(given.get("edits"), dict):
        given["edits"] = [given["edits"]]
    if "edits" not in given:
        names = [name for name in given if _plain(name).startswith(("old", "new", "replaceall"))]
        given |= {"edits": [{name: given.pop(name) for name in names}]} if names else {}


def _reshape_grep(given: Arguments) -> None:
    if "pattern" not in given and (pattern := _take(given, "query", "regex", of=str)):
        given["pattern"] = pattern
    counts = [given.pop(name) for name in ("-A", "-B", "-C", "context") if isinstance(given.get(name), int)]
    if counts:
        given["context"] = max(counts)
    if given.get("output_mode") in ("content", "files_with_matches"):
        given["filesOnly"] = given.pop("output_mode") == "files_with_matches"
    if given.get("-n") is True:  # Matches always have their line numbers.
        del given["-n"]
    if (is_sensitive := _take(given, "casesensitive", of=bool)) is not None:
        given["ignoreCase"] = not is_sensitive


def _reshape_plan(given: Arguments) -> None:
    """A step is known by its place, so its id says nothing more."""
    if isinstance(steps := given.get("todos"), list):
        given["todos"] = [
            {name: value for name, value in step.items() if name != "id"} if isinstance(step, dict) else step
            for step in steps
        ]


_RESHAPERS = {
    "file_read": _reshape_read,
    "file_edit": _reshape_edit,
    "grep": _reshape_grep,
    "update_plan": _reshape_plan,
}
