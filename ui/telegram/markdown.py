"""A model's Markdown, in the few styles that Telegram has. HTML stays text, and a link shows its address."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from protocol.telegram import Span, Style
from ui.telegram import text
from ui.telegram.text import Text

_NESTING = 20
_PARSER = MarkdownIt("commonmark", {"html": False, "maxNesting": _NESTING}).enable(["table", "strikethrough"])
_STYLES: dict[str, Style] = {"strong": "bold", "em": "italic", "s": "strikethrough"}


def styled(markdown: str) -> Text:
    tokens = _PARSER.parse(markdown)
    # The parser drops what is nested more deeply.
    if any(token.level >= _NESTING - 1 for token in tokens):
        return text.plain(markdown)
    try:
        return _blocks(SyntaxTreeNode(tokens), "") or text.plain(markdown)
    except RecursionError:
        return text.plain(markdown)


def _blocks(parent: SyntaxTreeNode, indent: str, gap: str = "\n\n") -> Text:
    return text.paragraphs(*(_block(node, indent) for node in parent.children), gap=gap)


def _block(node: SyntaxTreeNode, indent: str) -> Text:
    match node.type:
        case "fence" | "code_block":
            language = re.match(r"[\w+#-]{0,30}", node.info.strip(), re.ASCII)
            return text.block(node.content, language[0] if language else "")
        case "bullet_list" | "ordered_list":
            items = (
                [
                    Span(f"{indent}{f'{item.info}.' if item.info else '•'} "),
                    *_blocks(item, f"{indent}    ", "\n"),
                ]
                for item in node.children
            )
            return text.paragraphs(*items, gap="\n")
        case "blockquote":
            return [Span("> "), *_blocks(node, indent)]
        case "table":
            rows = (row for part in node.children for row in part.children)
            return table([[text.unstyled(_inline(cell, ())) for cell in row.children] for row in rows])
        case "hr":
            return text.plain("———")
    return list(_inline(node, ("bold",) if node.type == "heading" else ()))


def table(rows: list[list[str]]) -> Text:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return text.block("\n".join(lines))


def _inline(parent: SyntaxTreeNode, styles: tuple[Style, ...]) -> Iterator[Span]:
    for node in parent.children:
        match node.type:
            case "text" | "text_special":
                yield Span(node.content, styles)
            case "code_inline":  # Telegram lets no other style overlap it.
                yield Span(node.content, ("code",))
            case "softbreak" | "hardbreak":
                yield Span("\n")
            case "link" | "image":
                label = list(_inline(node, styles))
                yield from label
                address = str(node.attrs.get("href") or node.attrs.get("src") or "")
                if address not in ("", text.unstyled(label)):
                    yield Span(f" ({address})")
            case kind:
                added = (_STYLES[kind],) if kind in _STYLES and _STYLES[kind] not in styles else ()
                yield from _inline(node, styles + added)
