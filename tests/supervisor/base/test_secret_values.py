import base64
import html
import json
import shutil
import subprocess
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocol import records as r
from protocol.conversation import ToolCall
from protocol.tools.file_write import FileWrite
from protocol.tools.outcome import ToolError
from supervisor.agent.tools import secret_markers
from supervisor.base.redaction import MARKER, Redactor
from supervisor.base.secret_values import secrets_in
from supervisor.sessions.project_redaction import OUTSIDE_TEXT, ProjectRedactor
from tests.support.needs import need

BODY = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC\nBKcwggSjAgEAAoIBAQC7quince0plums"
PEM = "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----"
ON_ONE_LINE = PEM.replace("\n", "\\n")


def knowing(content):
    redactor = ProjectRedactor(Redactor())
    redactor.learn(secrets_in(content))
    return redactor


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("PAYMENT_SECRET={}", "pw-4c1d9e7a2b6f8035"),
        ("DB_PASSWORD={}", "abc"),
        ("PGPASSWORD={}", "postgres"),
        ("db_pass = {}  # the old one", "hunter2"),
        ("export GITHUB_TOKEN='{}'", "two words"),
        ('apiKey="{}"', 'say \\"plum\\"'),
        ("# OLD_SECRET={}", "still-valid-1"),
        ("SMTP_PASS={}\r\nSMTP_PORT=25\r\n", "a#b&c;d"),
        ("APP_KEY={}", "base64:cXVpbmNlcXVpbmNl=="),
        ("NEXT_PUBLIC_CLIENT_SECRET={}", "mistaken-4711"),
        ("SLACK_WEBHOOK_URL={}", "https://hooks.example.invalid/T0/B0/quince"),
        ("STRIPE={}", "sk_live_0123456789abcdefgh"),
        ("DATABASE_URL=postgres://app:{}@db/shop", "p%40ss/w@rd"),
        ("REDIS_URL=redis://:{}@cache:6379", "pw"),
        ("SENTRY_DSN=https://{}@errors.example.invalid/7", "0123456789abcdef0123"),
        ("JDBC=jdbc:mysql://db/shop?user=app&password={}&ssl=true", "damson77"),
        ("CONNECTION=Server=db;Password={};Port=1433", "damson77"),
        ('ACCOUNT={{"client_secret": "{}", "kind": "service"}}', "damson77"),
        ("//packages.example.invalid/:_authToken={}", "damson-0123456789"),
        ("npmAuthToken: {}", "damson-0123456789"),
        ("<password>{}</password>", "damson77"),
        ("{}\n", "0123456789abcdef0123456789abcdef"),
    ],
)
def test_a_secret_value_is_replaced_and_the_rest_of_its_line_stays(line, value):
    assert knowing(line.format(value)).text(line.format(value)) == line.format(MARKER)


@pytest.mark.parametrize(
    "line",
    [
        "APP_NAME=orchard-shop",
        "SECRET_KEY=",
        "PASSWORD=${DB_PASSWORD}",
        "TOKEN_TTL=3600",
        "TOKEN_EXPIRES_IN=15m",
        "MAX_TOKENS=4096",
        "USE_TOKEN=true",
        "SORT_KEY=created_at",
        "PRIVATE_KEY=./certs/server.pem",
        "PASSWORD_RESET_URL=https://shop.example.invalid/reset",
        "STRIPE_PUBLISHABLE_KEY=pk_test_0123456789abcdef",
        "AUTHOR=the-orchard-keepers",
        "BYPASS_CACHE=sometimes",
        "HOME_PAGE=http://localhost:3000/@orchard",
        "REMOTE=ssh://git@example.invalid/orchard",
        "# Get a token: https://example.invalid/settings",
    ],
)
def test_a_harmless_value_stays_readable(line):
    assert knowing(line).text(line) == line


@pytest.mark.parametrize("form", [f'KEY="{PEM}"', f'KEY="{ON_ONE_LINE}"', PEM])
def test_a_private_key_is_hidden_in_the_file_and_as_a_program_prints_it(form):
    written = form.format(BODY if "\\n" not in form else BODY.replace("\n", "\\n"))
    shown = knowing(written).text(f"{written}\n{PEM.format(BODY)}")
    assert [line for line in BODY.split() if line in shown] == []


@pytest.mark.parametrize(
    ("content", "text", "shown"),
    [
        ("PASSWORD=swordfish", "It is swordfish.", f"It is {MARKER}."),
        ("PASSWORD=swordfish", "swordfishing", "swordfishing"),
        ("PASSWORD=postgres", "image: postgres", "image: postgres"),
        ("PASSWORD=postgres", '{"PASSWORD": "postgres"}', f'{{"PASSWORD": "{MARKER}"}}'),
        ("DB_USER=orchard\nDB_PASSWORD=orchard", "import orchard", "import orchard"),
        ("URL=pg://a:p%40ssw0rd9@db", "p@ssw0rd9", MARKER),
        ("TOKEN=0123456789abcdefghij", "TOKEN=0123456789a", f"TOKEN={MARKER}"),
    ],
)
def test_a_value_is_recognized_elsewhere_unless_it_is_an_ordinary_word(content, text, shown):
    assert knowing(content).text(text) == shown


def test_output_that_is_still_arriving_never_shows_the_start_of_a_secret():
    assert knowing("TOKEN=0123456789abcdefghij").so_far("It is 0123456789ab") == "It is "


def test_a_secret_that_is_one_of_our_own_words_spoils_no_record():
    ended = r.OperationEnded("t-1", "t-1-o1", r.OperationState.SUCCEEDED, '{"output":"a\\noutput succeeded"}')
    cleaned = knowing("A_TOKEN=output\nB_TOKEN=succeeded").record(ended)
    assert (cleaned.state, cleaned.result) == ("succeeded", f'{{"output":"a\\n{MARKER} {MARKER}"}}')


def test_every_field_that_is_named_like_text_is_redacted_or_is_the_models_own():
    like_text = {
        "prompt",
        "text",
        "reason",
        "result",
        "notes",
        "note",
        "preview",
        "report",
        "context",
        "line",
    }
    about_the_model = {r.TextStreamed, r.AttemptAbandoned, r.Routed}
    missed = [
        (kind.__name__, name)
        for kind in set(r.Record.__args__) - about_the_model
        for name in like_text.intersection(kind.__struct_fields__)
        if name not in OUTSIDE_TEXT.get(kind, ())
    ]
    assert missed == []


def written_back(content, new):
    call = ToolCall("1", "file_write", {"path": ".env", "content": new})
    restored = secret_markers.restored_call(
        call, FileWrite(".env", new), content, knowing(content).spans(content)
    )
    return restored.arguments["content"]


LINES = [
    "A_TOKEN=first-value-1",
    "B_TOKEN='second value'",
    "PASS=x1",
    "URL=pg://app:third-3@db/?password=fourth-4",
    f"# {MARKER} is only a word here",
    "NAME=orchard",
]


@given(st.permutations(LINES), st.lists(st.sampled_from(LINES), unique=True))
def test_lines_that_are_written_back_in_any_order_have_their_real_values(old, new):
    content, wanted = "\n".join(old), "\n".join(new)
    assert written_back(content, knowing(content).text(wanted)) == wanted


def test_a_marker_that_could_be_either_of_two_values_is_refused():
    with pytest.raises(ToolError, match="not clear which"):
        written_back("A_TOKEN=first-value-1\nB_TOKEN=second-value-2\n", f"C_TOKEN={MARKER}\n")


@pytest.mark.parametrize("lead", range(40, 60, 2))
@pytest.mark.parametrize("encode", [base64.b64encode, base64.encodebytes])
def test_a_secret_is_found_in_base64_wherever_its_lines_break(encode, lead):
    content = f"#{'.' * lead}\nPAYMENT_SECRET=pw-4c1d9e7a2b6f8035\nPORT=80\n"
    encoded = encode(content.encode()).decode().strip()
    assert knowing(content).text(f"$ base64 .env\n{encoded} Done.") == f"$ base64 .env\n{MARKER} Done."


def test_base64_without_a_secret_stays():
    text = base64.encodebytes(b"Apples and pears. " * 20).decode() + "/usr/share/dictionary/words"
    assert knowing("PAYMENT_SECRET=pw-4c1d9e7a2b6f8035").text(text) == text


@pytest.mark.parametrize(
    "spell",
    [
        quote,
        quote_plus,
        html.escape,
        lambda value: json.dumps(value)[1:-1],
        lambda value: value.encode().hex(),
    ],
)
def test_a_secret_is_found_as_programs_escape_it(spell):
    value = 'pw "4c1d"/9e7a&2b6f+ü'
    redactor = knowing(f"PAYMENT_SECRET='{value}'")
    assert redactor.text(f"Sent: {spell(value)} (200)") == f"Sent: {MARKER} (200)"


@pytest.mark.parametrize(
    "dump",
    [
        "xxd",
        "xxd -p",
        "xxd -g1",
        "od -c",
        "od -x",
        "od -tx1",
        "od -Ax -tx1z",
        "hexdump",
        "hexdump -C",
        "hexdump -c",
    ],
)
def test_a_secret_is_found_in_a_dump_of_its_file_and_other_dumps_stay(dump):
    need(shutil.which(dump.split()[0]), dump)

    def dumped(content):
        return subprocess.run(dump.split(), input=content.encode(), capture_output=True).stdout.decode()

    content = "PORT=80\r\nPAYMENT_SECRET=pw-4c1d9e7a2b6f8035\r\n"
    redactor = knowing(content)
    last_offset = dumped(content).split()[-1]
    assert redactor.text(dumped(content)).split() in ([MARKER], [MARKER, last_offset])
    assert redactor.text(harmless := dumped("PORT=80\r\nHOST=orchard.invalid\r\n")) == harmless
