"""What a command line does, as far as a real parse can tell. It decides who is asked, never what is possible.

The sandbox is the guard. This errs towards "not understood", and what is not understood asks.
"""

import dataclasses
import itertools
import re
import shlex
from collections.abc import Iterator

import tree_sitter
import tree_sitter_bash

COMMANDS_READ = 500
_PIECE_BYTES = 256
_PIECES_ALLOWED = 40_000
_BASH = tree_sitter.Language(tree_sitter_bash.language())
_LITERALS = frozenset(
    {"word", "number", "string", "string_content", "raw_string", "concatenation", "command_name"}
)
_PARTS_OF_A_LITERAL = _LITERALS | {"variable_name"}
_PLAIN = _LITERALS | {
    "program",
    "list",
    "pipeline",
    "command",
    "redirected_statement",
    "file_redirect",
    "file_descriptor",
}
_HOME = re.compile(r'^("?)\$(?:HOME\b|\{HOME\})')
_GLOB = re.compile(r"[*?\[{]")
# These programs run another command, which the parse cannot see.
_WRAPPERS = frozenset(
    {
        *("sh", "bash", "zsh", "dash", "fish", "busybox", "sudo", "doas", "su"),
        *("env", "eval", "exec", "command", "builtin", "source", ".", "trap", "alias"),
        *("xargs", "nohup", "setsid", "nice", "time", "timeout", "watch", "stdbuf"),
    }
)
# Where the parser takes one of Bash's own words for a program, it has missed the command behind that word.
_RESERVED = frozenset(
    {
        *("!", "{", "}", "if", "then", "elif", "else", "fi", "case", "esac"),
        *("for", "select", "while", "until", "do", "done", "function", "coproc"),
    }
)

Words = tuple[str | None, ...]
"""A command's words as the program receives them. A word that is only known at run time is None."""


@dataclasses.dataclass(frozen=True)
class CommandLine:
    commands: tuple[Words, ...]
    redirected_to: tuple[str | None, ...]
    understood: bool
    """True for plain commands with literal words, joined at most by pipes, `&&`, `||` and `;`."""
    is_single: bool
    texts: tuple[str, ...]
    """Each command as it is written, with its redirections."""
    is_opaque: bool
    """True if the line may run a program that is not among `commands`."""


def parse(text: str) -> CommandLine:
    source = text.encode()
    if _is_too_slow_to_parse(source):
        return CommandLine((), (), understood=False, is_single=False, texts=(), is_opaque=True)
    root = tree_sitter.Parser(_BASH).parse(source).root_node
    nodes = list(_walk(root))
    found = [node for node in nodes if node.type == "command"]
    commands = tuple(map(_words, found[:COMMANDS_READ]))
    redirects = [node for node in nodes if node.type == "file_redirect"]
    is_opaque = (
        root.has_error
        or len(found) > COMMANDS_READ
        # Where Bash and the parser could disagree about the ends of words.
        or "\\\n" in text
        or not text.replace("\n", "").replace("\t", "").isprintable()
        or any(map(_holds_arguments, nodes))
        or any(program(words) in ("", *_WRAPPERS, *_RESERVED) for words in commands)
    )
    understood = (
        not is_opaque
        and all(node.type in _PLAIN for node in nodes if node.is_named)
        and all(len(node.children_by_field_name("destination")) == 1 for node in redirects)
        and all(None not in words for words in commands)
    )
    written = tuple(_literal(node.child_by_field_name("destination")) for node in redirects if _writes(node))
    alone = len(commands) == 1 and not redirects and all(node.type != "&" for node in nodes)
    texts = tuple(map(_text, found[:COMMANDS_READ]))
    return CommandLine(commands, written, understood, understood and alone, texts, is_opaque)


def _holds_arguments(node: tree_sitter.Node) -> bool:
    """In `git >a push`, the parser gives `push` to the redirection, but Bash gives it to the program."""
    if node.type == "file_redirect":
        only_closes = any(child.type in (">&-", "<&-") for child in node.children)
        return len(node.children_by_field_name("destination")) > (0 if only_closes else 1)
    return node.type == "heredoc_redirect" and node.child_by_field_name("argument") is not None


def _is_too_slow_to_parse(source: bytes) -> bool:
    """After some syntax errors the parser rereads the rest many times, blocking every thread meanwhile."""
    pieces = itertools.count()

    def read(at: int, _: tree_sitter.Point) -> bytes:
        return source[at : at + _PIECE_BYTES] if next(pieces) < _PIECES_ALLOWED else b""

    if len(source) > _PIECE_BYTES:
        tree_sitter.Parser(_BASH).parse(read)
    return next(pieces) > _PIECES_ALLOWED


def _text(command: tree_sitter.Node) -> str:
    whole = command.parent if command.parent and command.parent.type == "redirected_statement" else command
    return (whole.text or b"").decode()


def program(words: Words) -> str:
    return (words[0] or "").rpartition("/")[2] if words else ""


def _walk(root: tree_sitter.Node) -> Iterator[tree_sitter.Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(node.children)


def _words(command: tree_sitter.Node) -> Words:
    nodes = [command.child_by_field_name("name"), *command.children_by_field_name("argument")]
    return tuple(map(_literal, nodes))


def _writes(redirect: tree_sitter.Node) -> bool:
    operator = next((child.type for child in redirect.children if not child.is_named), "")
    destination = redirect.child_by_field_name("destination")
    return ">" in operator and not (
        operator.startswith(">&") and (destination is None or destination.type == "number")
    )


def _literal(node: tree_sitter.Node | None) -> str | None:
    """Returns a word's value, or None if it is only known at run time. `$HOME` comes back as `~`."""
    if node is None or node.text is None:
        return None
    text = node.text.decode()
    from_home = _HOME.sub(r"\1~", text)
    expansions = (part for part in _walk(node) if part.is_named and part.type not in _PARTS_OF_A_LITERAL)
    has_others = any(itertools.islice(expansions, int(from_home != text), None))
    unquoted = (part.text or b"" for part in _walk(node) if part.type == "word")
    if has_others or any(_GLOB.search(word.decode()) for word in unquoted):
        return None
    try:
        (word,) = shlex.split(from_home)
    except ValueError:
        return None
    is_quoted_tilde = word.startswith("~") and not text.startswith("~") and from_home == text
    return f"./{word}" if is_quoted_tilde else word
