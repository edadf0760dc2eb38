"""A config file's comments are read past, and survive a change of its values."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from protocol.errors import Refusal
from supervisor.config import comments
from supervisor.config.files import read_json, write_json
from tests.support.desk import put

TEXT = """// Mine.
{
  "url": "http://a/*b*/", // Not a comment inside.
  "rules": {
    "deny": [
      "network", /* Ever. */
    ],
  },
  "old": [1 /* Goes. */] // Last.
}
"""


def test_saving_changes_only_the_values(tmp_path):
    file = put(tmp_path / "config.json", "\ufeff" + TEXT.replace("\n", "\r\n"))
    values = read_json(file).values
    assert values == {"url": "http://a/*b*/", "rules": {"deny": ["network"]}, "old": [1]}
    wanted = {"url": "b", "rules": {"deny": ["network", "edit"]}, "new": True}
    write_json(file, wanted)
    assert read_json(file).values == wanted
    assert '"url": "b", // Not a comment inside.\n' in file.read_text()
    assert '"network", /* Ever. */\n      "edit"\n' in file.read_text()


@pytest.mark.parametrize("text", ["{,}", '{"a": [1,,]}', "{} /* Open"])
def test_what_is_malformed_is_still_refused(tmp_path, text):
    with pytest.raises(Refusal, match="line 1: this is not valid JSON"):
        read_json(put(tmp_path / "config.json", text))


def test_a_file_of_comments_alone_keeps_them(tmp_path):
    file = put(tmp_path / "config.json", "// Mine.")
    write_json(file, {"a": 1})
    assert (read_json(file).values, file.read_text()[:9]) == ({"a": 1}, "// Mine.\n")


NAMES = st.sampled_from(["url", "rules", "deny", "old", "network", "//", 1, True, None])
KEYS = st.sampled_from(["url", "rules", "deny", "old", "x"])
VALUES = st.recursive(
    NAMES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3)
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.dictionaries(KEYS, VALUES), min_size=1, max_size=3))
def test_any_values_can_be_saved_and_no_comment_is_lost(changes):
    text = TEXT
    for values in changes:
        text = comments.with_values(text, values)
        assert json.loads(comments.as_plain_json(text)) == values
        assert sorted(comments.comments_in(text)) == sorted(comments.comments_in(TEXT))
