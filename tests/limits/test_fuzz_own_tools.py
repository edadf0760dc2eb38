"""The user's tool files and manifests."""

from hypothesis import example
from hypothesis import strategies as st

from supervisor.config.own_tools import definitions, folders
from tests.limits.fuzzing import DEEP, as_text, assert_can_be_stored, folder_with, fuzz, near, texts

GOOD = 'def good(a: int):\n    """Counts."""\n'
MANIFEST = {
    "description": "Counts.",
    "command": ["./good.py", "a"],
    "parameters": {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]},
    "access": ["write", "network"],
    "timeoutSec": 5,
}
literals = st.sampled_from(
    [
        *(
            "1",
            "None",
            "'a'",
            "'write'",
            "b'a'",
            "1j",
            "1e999",
            "...",
            "'\\ud800'",
            "{1: 2}",
            "{[]: 1}",
            "{1}",
        ),
        *("()", "-1", "a()", "9" * 30, "0x" + "f" * 3600, "[" * 150 + "]" * 150),
    ]
)
types = st.recursive(
    st.sampled_from(["str", "int", "None", "typing.Any", "list", "Own", "|".join(["int"] * 300)]) | literals,
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            ["list[{}]", "dict[{}, {}]", "{} | {}", "Optional[{}]", "Literal[{1}]", "Annotated[{}, {}]"]
        ),
        inner,
        inner | literals,
    ),
    max_leaves=3,
)


def assert_is_described_or_named(name, text):
    with folder_with({name: text, "good.py": GOOD}) as root:
        found = definitions.in_folders([folders.read(root)])
    assert any(definition.file == "good.py" for definition in found.by_name.values())
    assert len(found.by_name) + len(found.problems) == 2
    assert all(name in problem for problem in found.problems)
    assert_can_be_stored(found.problems)
    for definition in found.by_name.values():
        assert_can_be_stored(definition.tool)


@example(MANIFEST | {"parameters": {"a": DEEP}})
@fuzz(near(MANIFEST))
def test_a_manifest(values):
    assert_is_described_or_named("mine.json", as_text(values))


@example("str", "1", "A", "'\\ud800'")
@example("|".join(["int"] * 300), "1", "A", "'A.'")
@example("0x" + "f" * 5000 + " | int", "1", "A", "'A.'")
@fuzz(types, literals, st.sampled_from(["A", "ACCESS", "TIMEOUT_SEC"]), st.just("'A.'") | literals)
def test_a_functions_signature(kind, value, constant, docstring):
    source = f"{constant} = {value}\ndef mine(a: {kind} = {value}):\n {docstring}"
    assert_is_described_or_named("mine.py", source)


@fuzz(
    texts("( ) : * / , ' \\ # rot13 utf-16 hex", "def mine(", "a: int", "):\n 'A.'\n", "# coding: ", "async ")
)
def test_any_source(text):
    assert_is_described_or_named("mine.py", text)
