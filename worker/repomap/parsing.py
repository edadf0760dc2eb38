"""What one file holds. Each grammar is a package of its own, so nothing is downloaded."""

import collections
import functools
import importlib
import re
from collections.abc import Iterator
from importlib import resources
from pathlib import PurePosixPath
from typing import NamedTuple

import msgspec
import tree_sitter

PARSED_BYTES = 2 * 1024 * 1024
# A query takes time quadratic in the depth of the tree.
_DEPTH_QUERIED = 200
_TERMS_KEPT = 600
_IMPORTS_KEPT = 40
_ERRORS_REPORTED = 5
_SUFFIXES = {
    "python": ".py .pyi",
    "javascript": ".js .jsx .mjs .cjs",
    "typescript": ".ts .mts .cts",
    "tsx": ".tsx",
    "rust": ".rs",
    "go": ".go",
    "java": ".java",
    "c": ".c",
    "cpp": ".h .cc .cpp .cxx .hh .hpp .hxx",
    "markdown": ".md .markdown",
}
_LANGUAGES = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_IMPORTS = (
    *("import_statement", "import_from_statement", "import_spec", "import_declaration"),
    *("use_declaration", "preproc_include"),
)
# What the grammars' own queries leave out.
_MORE_DEFINITIONS = {
    "typescript": "[(type_alias_declaration name: (_) @name) (enum_declaration name: (_) @name)]"
    " @definition.type",
    "java": "[(enum_declaration name: (_) @name) (record_declaration name: (_) @name)] @definition.class",
}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\da-zA-Z_]+")
_ENDING = re.compile(r"(?<=\w{3})(ing|ed|es|e|(?<!s)s)$")


class Definition(msgspec.Struct, frozen=True, array_like=True):
    line: int
    name: str
    kind: str


class Facts(msgspec.Struct, frozen=True, array_like=True):
    definitions: list[Definition] = []
    references: dict[str, int] = {}
    imports: list[str] = []
    terms: dict[str, int] = {}


class _Grammar(NamedTuple):
    language: tree_sitter.Language
    query: tree_sitter.Query


def language_of(path: str) -> str:
    return _LANGUAGES.get(PurePosixPath(path).suffix.lower(), "text")


def terms(text: str) -> collections.Counter[str]:
    """Counts word stems, so that `parseHTTPHeaders` and "parsing a header" share `pars` and `header`."""
    counted: collections.Counter[str] = collections.Counter()
    for word, count in collections.Counter(_WORD.findall(text)).items():
        if 1 < len(word) < 30:
            counted[_ENDING.sub("", word.lower())] += count
    return counted


@functools.cache
def _grammar(name: str) -> _Grammar | None:
    if name in ("text", "markdown"):
        return None
    package = "typescript" if name == "tsx" else name
    module = importlib.import_module(f"tree_sitter_{package}")
    language = tree_sitter.Language(
        getattr(module, f"language_{name}" if package == "typescript" else "language")()
    )
    sources = [
        (resources.files(f"tree_sitter_{source}") / "queries/tags.scm").read_text()
        for source in (["javascript", package] if package == "typescript" else [package])
    ]
    kinds = {
        language.node_kind_for_id(kind) or ""
        for kind in range(language.node_kind_count)
        if language.node_kind_is_named(kind) and language.node_kind_is_visible(kind)
    }
    names = (
        kind
        for kind in kinds
        if kind.endswith("identifier") and not kind.startswith(("scoped", "qualified", "nested"))
    )
    sources += [f"({kind}) @use" for kind in names] + [
        f"({kind}) @import" for kind in kinds.intersection(_IMPORTS)
    ]
    return _Grammar(
        language, tree_sitter.Query(language, "\n".join([*sources, _MORE_DEFINITIONS.get(package, "")]))
    )


def _text(node: tree_sitter.Node) -> str:
    return " ".join((node.text or b"")[:200].decode(errors="replace").split())


def facts_of(path: str, content: bytes) -> Facts:
    text = content.decode("utf-8-sig", errors="replace")
    language = language_of(path)
    words = dict(terms(text).most_common(_TERMS_KEPT))
    if language == "markdown":
        rows = enumerate(text.split("\n"), 1)
        headings = [
            Definition(n, row.strip("# \r")[:100], "heading") for n, row in rows if re.match("#{1,6} ", row)
        ]
        return Facts(headings, terms=words)
    grammar = _grammar(language)
    if grammar is None:
        return Facts(terms=words)
    root = tree_sitter.Parser(grammar.language).parse(content).root_node
    definitions: dict[tuple[int, str], str] = {}
    uses: collections.Counter[str] = collections.Counter()
    imports = []
    cursor = tree_sitter.QueryCursor(grammar.query)
    cursor.set_max_start_depth(_DEPTH_QUERIED)
    for _, captured in cursor.matches(root):
        if "use" in captured:
            uses[_text(captured["use"][0])] += 1
        elif "import" in captured:
            imports.append(_text(captured["import"][0]))
        elif kind := next((name for name in captured if name.startswith("definition.")), None):
            name = captured["name"][0]
            definitions[name.start_point.row + 1, _text(name)] = kind.removeprefix("definition.")
    uses -= collections.Counter(name for _, name in definitions)
    found = [Definition(line, name, kind) for (line, name), kind in sorted(definitions.items())]
    return Facts(found, dict(uses), imports[:_IMPORTS_KEPT], words)


def new_syntax_errors(path: str, before: bytes | None, after: bytes | None) -> list[str]:
    """Lists only the errors that an edit added, since a grammar also rejects some valid code."""
    grammar = _grammar(language_of(path))
    if grammar is None or after is None or max(len(before or b""), len(after)) > PARSED_BYTES:
        return []
    parser = tree_sitter.Parser(grammar.language)
    now = list(_errors(parser.parse(after).root_node))
    earlier = [_text(node) for node in _errors(parser.parse(before or b"").root_node)] if now else []
    if len(now) <= len(earlier):
        return []
    return [
        f"{node.start_point.row + 1}: "
        + (f"missing {node.type}" if node.is_missing else f"cannot parse {_text(node)[:80]}")
        for node in now
        if node.is_missing or _text(node) not in earlier
    ][:_ERRORS_REPORTED]


def _errors(root: tree_sitter.Node) -> Iterator[tree_sitter.Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        if node.is_error or node.is_missing:
            yield node
        elif node.has_error:
            pending += reversed(node.children)
