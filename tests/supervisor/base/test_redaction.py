from hypothesis import given
from hypothesis import strategies as st

from supervisor.base.redaction import MARKER, Redactor
from supervisor.sessions.project_redaction import OUTSIDE_TEXT

SECRET = "sk-sk-0123456789abcdef"


def redactor():
    made = Redactor()
    made.learn(SECRET)
    made.learn("ollama")
    return made


@given(
    st.lists(st.sampled_from([SECRET, "sk-", "s", " ollama ", SECRET[:-1]]), max_size=6), st.integers(1, 30)
)
def test_a_stream_is_redacted_like_the_whole_text_however_it_is_cut(parts, cut):
    text, shown, held = "".join(parts) + ".", "", ""
    for at in range(0, len(text), cut):
        safe, held = redactor().split(held + text[at : at + cut])
        shown += safe
    assert shown == text.replace(SECRET, MARKER)


def test_fields_named_like_secrets_go_and_code_that_mentions_them_stays():
    given = {
        "headers": [{"Authorization": "Basic x"}],
        "api_key": "x",
        "max_tokens": 5,
        "content": "token = read()",
    }
    assert redactor().data(given, by_name=True) == given | {
        "headers": [{"Authorization": MARKER}],
        "api_key": MARKER,
    }


def test_every_field_that_is_redacted_by_name_exists():
    for kind, names in OUTSIDE_TEXT.items():
        assert set(names) <= set(kind.__struct_fields__), kind
