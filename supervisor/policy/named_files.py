"""Which files a command line plainly names. What a program opens by itself cannot be told from its text."""

import dataclasses
import glob
import itertools
import posixpath
import re
from collections.abc import Iterator

from supervisor.policy import programs
from supervisor.policy.shell import CommandLine, Words, program

FOLDERS_FOLLOWED = 8
CHANGES_FOLDER = ("cd", "pushd")
_SHOWS_NO_CONTENT = (
    *CHANGES_FOLDER,
    *("ls", "stat", "du", "test", "realpath", "basename", "dirname"),
    *("echo", "printf", "rm", "rmdir", "touch", "mkdir", "chmod"),
)
_INTERPRETER = re.compile(r"(ba|z|da)?sh|python[\d.]*|node|ruby|perl|php")
_CODE_FOLLOWS = re.compile(r"-[a-z]*[cepr]|--eval")
_NAME_IN_CODE = re.compile(r"[./~]*\w[\w./-]*")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_INPUT_REDIRECTION = re.compile(r"""(?<!<)<\s*(?:'([^']+)'|"([^"]+)"|([^\s;|&<>()'"]+))""")


def working_folders(line: CommandLine) -> list[str]:
    """Returns the folders in which the line's commands may run, starting with the workspace."""
    folders = ["."]
    for words in line.commands:
        if program(words) in CHANGES_FOLDER and len(words) > 1 and words[-1]:
            target = words[-1]
            folders.append(target if target.startswith("~") else posixpath.join(folders[-1], target))
    return folders[:FOLDERS_FOLLOWED]


def read(command: str, line: CommandLine) -> set[str]:
    """Returns glob patterns for the files whose content the line could show. Many will match no file."""
    names = {"".join(groups) for groups in _INPUT_REDIRECTION.findall(command)}
    patterns: set[str] = set()
    for text, words in zip(line.texts, line.commands, strict=True):
        if program(words) not in _SHOWS_NO_CONTENT:
            names.update(_arguments(words), _names_in_code(words))
            patterns.update(_unquoted_globs(text))
    return patterns | {glob.escape(name) for name in names if name}


def written(command: str, line: CommandLine) -> set[str]:
    """Returns the paths that the line plainly changes, from each folder in which it may run."""
    folders = working_folders(line)
    if command.lstrip().startswith("cd ") and len(folders) > 1:
        del folders[0]
    others = tuple(words for words in line.commands if program(words) not in CHANGES_FOLDER)
    names = [name for name, _ in programs.visible_writes(dataclasses.replace(line, commands=others))]
    return {within(folder, name) for folder in folders for name in names}


def within(folder: str, name: str) -> str:
    return name if name.startswith("~") else posixpath.join(folder, name)


def _arguments(words: Words) -> Iterator[str]:
    for word in filter(None, words[1:]):
        yield word
        # The file may end a longer word, as in `--file=a`, `HEAD:a` and `@a`.
        yield re.split(r"[=:@]", word)[-1]


def _names_in_code(words: Words) -> Iterator[str]:
    if _INTERPRETER.fullmatch(program(words)):
        for option, code in itertools.pairwise(words[1:]):
            if option and code and _CODE_FOLLOWS.fullmatch(option):
                yield from _NAME_IN_CODE.findall(code)


def _unquoted_globs(text: str) -> Iterator[str]:
    before_a_heredoc = text.partition("<<")[0]
    for word in _QUOTED.sub("'", before_a_heredoc).split()[1:]:
        if "'" not in word and re.search(r"[*?\[]", word):
            yield word
