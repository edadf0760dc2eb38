from hypothesis import given
from hypothesis import strategies as st

from protocol.telegram import Button, Place, Span
from ui.telegram import formatting, markdown, text
from ui.telegram.commands import normalize_slash_command

FAMILY, FLAG = "👩\u200d👩\u200d👧", "🇳🇴"


def parts_of(spans):
    return [text.unstyled(part) for part in text.split(spans)]


pieces = st.tuples(st.sampled_from(["a", "word ", "line\n", "\n\n", "🍐", FAMILY]), st.integers(1, 3000))
spans = st.builds(
    Span, pieces.map(lambda piece: piece[0] * piece[1]), st.sampled_from([(), ("pre",), ("bold", "italic")])
)


@given(st.lists(spans, max_size=4))
def test_parts_fit_and_keep_every_character_with_its_style(given_spans):
    def marks(some):
        return [(character, span.styles) for span in some for character in "".join(span.text.split())]

    parts = list(text.split(given_spans))
    assert all(0 < text.units(text.unstyled(part)) <= 4096 for part in parts)
    assert marks(span for part in parts for span in part) == marks(given_spans)


def test_a_cut_is_between_lines_and_never_within_what_looks_like_one_character():
    assert all(part.endswith("pears\n") for part in parts_of(text.plain("ripe pears\n" * 900)))
    for character in (FAMILY, FLAG, "e\u0301", "👍🏽"):
        first, *rest = parts_of(text.plain("xxx" + character * 2500))
        assert rest
        assert not any(part.replace(character, "") for part in (first[3:], *rest))


def test_a_part_has_no_more_styles_than_telegram_keeps():
    parts = list(text.split(markdown.styled("`a` " * 250)))
    assert [sum(len(span.styles) for span in part) for part in parts] == [100, 100, 50]


def test_markdown_keeps_what_is_no_markup_and_shows_where_a_link_leads():
    said = markdown.styled(
        "# Plan\n\nmy_var <T> * <p>x</p> **a `b`** [docs](https://example.invalid/x)\n\n"
        "3. one\n   - two\n\n| a | bb |\n|---|---|\n| ccc | d |\n\n```py\nx < 1\n```"
    )
    assert text.unstyled(said) == (
        "Plan\n\nmy_var <T> * <p>x</p> a b docs (https://example.invalid/x)\n\n"
        "3. one\n    • two\n\na    bb\nccc  d\n\nx < 1"
    )
    assert {Span("Plan", ("bold",)), Span("b", ("code",)), Span("x < 1", ("pre",), "py")} < set(said)


def test_what_the_parser_would_drop_is_sent_as_it_is():
    for said in (f"Top\n\n{'> ' * 40}deep", "[only]: https://example.invalid"):
        assert text.unstyled(markdown.styled(said)) == said


def test_an_endless_answer_becomes_a_file_and_keeps_its_buttons():
    said, button = "pear " * 20_000, Button("Undo", "do")
    start, whole, last = formatting.text_messages(Place(1), said, [button])
    assert said.startswith(text.unstyled(start.spans))
    assert (whole.document.text, last.buttons) == (said, (button,))


def test_what_a_phone_does_to_a_command_is_taken_back():
    assert normalize_slash_command("/merge@orchard_bot —squash") == "/merge --squash"
    assert normalize_slash_command("/goal ripe — and sweet") == "/goal ripe — and sweet"
    assert normalize_slash_command("/etc/hosts —is odd") == "/etc/hosts —is odd"
