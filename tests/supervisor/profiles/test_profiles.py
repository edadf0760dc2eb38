import gzip
import io
import json
import tarfile

import pytest

from protocol import requests as q
from protocol.errors import Refusal
from supervisor.profiles import bundle
from tests.support.desk import KEY, put, refused, snapshot
from tests.support.extensions import hook
from tests.support.model import runs

SECRETS = ("in-env", "in-header", "in-query", "after-flag", "after-equals", "in-hook", "in-hook-env", KEY)
MANIFEST = ("profile.json", b'{"version": 1}')


def archive(*members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as tar:
        for name, content, *kind in members:
            member = tarfile.TarInfo(name)
            member.size, member.type, member.linkname = (
                len(content),
                next(iter(kind), tarfile.REGTYPE),
                "../auth.json",
            )
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def bring_in(desk, file=None, name=None):
    shown = desk.ask(q.ImportProfile(file and str(file), name))
    return desk.ask(q.ImportProfile(file and str(file), name, shown.digest))


def populate(desk):
    home = desk.env["HOME"]
    servers = {
        "near": {
            "command": f"{desk.root}/bin/serve",
            "args": ["--token", "after-flag", "--api-key=after-equals", f"{home}/notes", str(desk.repo)],
            "env": {"PLAIN": "in-env"},
            "enabled": False,
        },
        "far": {"url": f"{desk.dead_url}?k=in-query", "headers": {"X-Id": "in-header"}, "enabled": False},
    }
    desk.configure(
        maxSteps=37,
        approvalPolicy="never",
        rules={"allow": ["shell:wc"], "deny": ["shell:rm"]},
        mcpServers=servers,
        hooks={"Stop": hook("MY_TOKEN=in-hook touch hooked", env={"A": "in-hook-env"})},
        providers={"box": {"baseUrl": desk.dead_url}},
        grants={"near": [str(desk.root)]},
    )
    put(desk.home.config / "AGENTS.md", f"Be brief. {KEY} See {desk.repo}/docs and /api/users.")
    put(desk.home.config / "commands/plain.md", "Say hello.")
    put(desk.home.config / "commands/running.md", "!`touch ran`")
    put(desk.home.config / "agents/free.md", "---\rpermission: allow\r---\rGo.")
    put(desk.home.config / "skills/graft/cut.sh", b"\xff " + KEY.encode(), 0o755)
    put(desk.home.config / "skills/graft/.env", "in-env")
    desk.open().command("/remember Prune in March.")
    desk.command("/prompt save tidy Tidy up.")


@pytest.mark.parametrize("folder", ["tools", "skills/graft"])
def test_programs_arrive_working_and_a_binary_that_holds_a_key_is_left_out(desk, folder):
    home = desk.env["HOME"]
    script = f"PATH={desk.root}/bin:{home}/bin:$PATH\npython -c 'open(path)'\n".encode()
    binary = f"\x7fELF\0{desk.root}/lib\0{home}\0{{{{home}}}}\0(redacted)".encode()
    given = {"run.sh": script, "run": binary, "keyed.sh": KEY.encode(), "keyed": binary + KEY.encode()}
    for name, content in given.items():
        put(desk.home.config / folder / name, content)
    file = desk.root / "mine.tar.gz"
    left_out = desk.ask(q.ExportProfile(str(file))).left_out
    assert [name for name in left_out if name.startswith(folder)] == [
        f"{folder}/keyed (the whole file)",
        f"{folder}/keyed.sh",
    ]
    assert home.encode() not in bundle.unpacked(file)[f"{folder}/run.sh"][0]
    supply = bring_in(desk, file, "other").supply
    assert [name for name in supply if name.startswith(folder)] == [f"{folder}/keyed.sh"]
    arrived = {path.name: path.read_bytes() for path in desk.home.profile("other").glob(f"**/{folder}/*")}
    assert arrived == {"run.sh": script, "run": binary, "keyed.sh": b"(redacted)"}


def test_a_file_in_utf_16_is_scrubbed_and_filled_in_like_any_other(desk):
    home = desk.env["HOME"]
    put(desk.home.config / "AGENTS.md", f"Sé breve. {KEY} {home}/a\r\n".encode("utf-16"))
    desk.ask(q.ExportProfile(str(file := desk.root / "mine.tar.gz")))
    assert "+Sé breve." in bring_in(desk, file, "other").diff
    arrived = (desk.home.profile("other") / "AGENTS.md").read_bytes()
    assert arrived == f"Sé breve. (redacted) {home}/a\r\n".encode("utf-16")


@pytest.fixture(scope="module")
def exported(make_shared_desk):
    """A desk with a full profile, the file that it was exported to, and what the export reported."""
    desk = make_shared_desk()
    populate(desk)
    file = desk.root / "mine.tar.gz"
    return desk, file, desk.json("profile", "export", file)


def import_over_own_settings(desk, file):
    del desk.env["APPROVAL_POLICY"]
    desk.configure(maxSteps=5, rules={"deny": ["shell:dd"]}, warmup=False)
    before = desk.home.config_file.read_bytes()
    return before, desk.open().json("profile", "import", file)


def test_an_exported_profile_holds_no_secret_and_no_path(exported):
    source, file, report = exported
    assert "mcpServers.far.headers.X-Id" in report["left_out"]
    whole = gzip.decompress(file.read_bytes()).decode(errors="replace")
    assert "/api/users" in whole
    assert [text for text in (*SECRETS, str(source.root)) if text in whole] == []
    assert "near" not in source.ask(q.ImportProfile(str(file))).diff


def test_the_same_profile_is_exported_as_the_same_bytes(exported):
    source, file, _ = exported
    again = source.root / "new/again.tar.gz"
    (source.home.config / "AGENTS.md").touch()
    source.command(f"/profile export {again}")
    assert file.read_bytes() == again.read_bytes()


def test_an_import_merges_what_is_harmless_and_keeps_a_backup(desk, exported):
    before, done = import_over_own_settings(desk, exported[1])
    assert json.loads(desk.home.config_file.read_text()) == {
        "version": 1,
        "maxSteps": 37,
        "rules": {"deny": ["shell:dd", "shell:rm"]},
        "warmup": False,
    }
    assert {"mcpServers.near.env.PLAIN", "AGENTS.md"} < set(done["supply"])
    assert '+  "maxSteps": 37' in done["diff"]
    assert bundle.unpacked(desk.root / done["backup"])["config.json"][0] == before
    assert "/plain" in desk.command("/help")
    assert "Tidy up." in desk.command("/prompt")
    assert (desk.home.config / "skills/graft/cut.sh").stat().st_mode & 0o100


def test_what_is_dangerous_in_an_import_has_no_effect_until_it_is_trusted(desk, exported):
    _, done = import_over_own_settings(desk, exported[1])
    waiting = [
        "agents/free.md",
        "approvalPolicy",
        "commands/running.md",
        "hooks",
        "mcpServers",
        "providers",
        "rules",
    ]
    assert done["untrusted"] == waiting == sorted(desk.ask(q.ListProfiles())[0].untrusted)
    assert "/running" not in desk.command("/help")
    desk.turn(runs("wc README.md"), state="awaiting_approval")
    desk.deny()
    assert "Prune in March." in desk.model.latest()
    assert not (desk.work / "hooked").exists()

    _, (shown,) = desk.answering("/profile trust", "yes")
    assert f"{desk.env['HOME']}/notes" in shown.diff
    assert desk.ask(q.ListProfiles())[0].untrusted == []
    desk.command("/hooks")
    assert json.loads(desk.home.config_file.read_text())["rules"] == {
        "deny": ["shell:dd", "shell:rm"],
        "allow": ["shell:wc"],
    }
    assert "/running" in desk.command("/help")


def test_a_named_profile_is_a_folder_to_switch_to(desk):
    desk.configure(maxSteps=7)
    folder = put(desk.root / "synced/config.json", '\ufeff{"maxSteps": 9}\r\n').parent
    put(folder / "notes.md", "- Water daily.\r\n\r\n")
    del desk.open().env["HOME"]
    bring_in(desk, folder, "work")
    desk.env["HOME"] = str(desk.root / "user")
    assert "Steps     7" in desk.command("/mode")
    assert [(profile["name"], profile["active"]) for profile in desk.json("profile", "use", "Work")] == [
        ("default", False),
        ("work", True),
    ]
    desk.turn()
    assert "Steps     9" in desk.command("/mode")
    assert "Water daily." in desk.model.latest()
    desk.command("/profile use copy --create")
    assert desk.home.config_file == desk.home.config / "profiles/copy/config.json"
    assert "Steps     9" in desk.command("/mode")
    for name in ("../up", "nobody"):
        with refused("bad_request"):
            desk.ask(q.UseProfile(name))
    desk.home.profile().rename(desk.root / "moved")
    with refused("bad_config"):
        desk.begin()
    desk.command("/profile use default")
    assert "Steps     7" in desk.command("/mode")


def test_a_cloud_model_waits_where_a_local_one_is_in_use(desk):
    desk.configure(backend="ollama", baseUrl=desk.dead_url, modelOverride="here")
    folder = put(desk.root / "theirs/config.json", '{"backend": "groq", "modelOverride": "there"}').parent
    done = bring_in(desk, folder)
    assert (done.untrusted, done.supply) == (["backend", "modelOverride"], ["GROQ_API_KEY"])
    bring_in(desk)
    assert json.loads(desk.home.config_file.read_text()) == {
        "version": 1,
        "backend": "groq",
        "modelOverride": "there",
    }

    here, there = ({"low": {"backend": name, "model": "m"}} for name in ("ollama", "groq"))
    del desk.env["BACKEND"], desk.env["AGENT_MODEL"]
    for own, theirs in (
        ({"modelSystem": {"enabled": True, "coders": here}}, {"coders": there}),
        ({"backend": "ollama", "modelSystem": {"coders": there}}, {"enabled": True}),
    ):
        desk.configure(**own)
        put(folder / "config.json", json.dumps({"modelSystem": theirs}))
        assert desk.ask(q.ImportProfile(str(folder))).untrusted == ["modelSystem"]
    desk.configure()
    desk.env["BACKEND"] = "ollama"
    put(folder / "config.json", json.dumps({"modelSystem": {"enabled": True, "coders": there}}))
    assert desk.ask(q.ImportProfile(str(folder))).untrusted == ["modelSystem"]


GOOD = ("commands/a.md", b"Hello.")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"Not gzip.", "cannot be read"),
        (archive(MANIFEST, GOOD)[:-20], "cannot be read"),
        (archive(GOOD), "version 1"),
        (archive(("profile.json", b'{"version": 2}'), GOOD), "says 2"),
        (archive(MANIFEST, ("skills/../../auth.json", b"x")), "not a plain file"),
        (archive(MANIFEST, ("/commands/a.md", b"x")), "not a plain file"),
        (archive(MANIFEST, ("auth.json", b"{}")), "not a plain file"),
        (archive(MANIFEST, ("commands/a.md", b"", tarfile.SYMTYPE)), "not a plain file"),
        (archive(MANIFEST, ("skills/a", b"x"), ("skills/A/b", b"x")), "both a file and a folder"),
        (archive(MANIFEST, ("skills/big", bytes(2**20 + 1))), "over the limit"),
    ],
    ids=range(10),
)
def test_a_bad_archive_is_refused(tmp_path, content, said):
    with pytest.raises(Refusal, match=said):
        bundle.unpacked(put(tmp_path / "bad.tar.gz", content))


def test_an_import_that_is_refused_changes_nothing(desk):
    desk.configure(maxSteps=7)
    desk.start()
    (desk.home.config / "agents").symlink_to(desk.root / "user")
    before = (
        snapshot(desk.home.config / "commands"),
        snapshot(desk.root / "user"),
        desk.home.config_file.read_bytes(),
    )
    for code, content in (
        ("bad_config", archive(MANIFEST, GOOD, ("config.json", b'{"maxSteps": "many"}'))),
        ("conflict", archive(MANIFEST, GOOD, ("agents/a.md", b"Hello."))),
        ("too_large", gzip.compress(bytes(2**20)) * 100),
    ):
        with refused(code):
            bring_in(desk, put(desk.root / "bad.tar.gz", content))
    with refused("nothing_pending"):
        desk.ask(q.ImportProfile(str(put(desk.root / "good.tar.gz", archive(MANIFEST, GOOD))), None, "stale"))
    assert (
        snapshot(desk.home.config / "commands"),
        snapshot(desk.root / "user"),
        desk.home.config_file.read_bytes(),
    ) == before
