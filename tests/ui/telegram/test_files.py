import os
import subprocess
from pathlib import Path

import pytest

from protocol import requests as q
from supervisor.sessions import transfers
from tests.support.desk import KEY, put, refused
from tests.support.model import says, uses
from tests.support.needs import program
from tests.ui.telegram.bot_api import MEGABYTE

JPEG = b"\xff\xd8\xff\xe0 an orchard"


def attached(turn):
    lines = turn.prompt.splitlines()
    return [Path(line.removeprefix("Attached: ")) for line in lines if line.startswith("Attached: ")]


def photo(phone, content):
    return [phone.file(b"thumbnail", width=9, height=9), phone.file(content, width=900, height=900)]


def test_documents_and_an_album_become_attachments_that_the_model_can_read(desk, phone, api):
    document = phone.file(b"Prune in March.\n", file_name="../../.git/ha$rvest\n notes.txt")
    phone.asks(None, "With your next message", document=document)
    desk.stop()
    phone.writes(caption="What is this?", photo=photo(phone, JPEG), media_group_id="1")
    phone.writes(photo=photo(phone, JPEG + b"2"), media_group_id="1")
    desk.start()
    phone.sees("Done.")
    (turn,) = desk.show().turns
    notes, *pictures = attached(turn)
    assert notes.name.endswith("-ha_rvest_notes.txt")
    assert not notes.is_relative_to(desk.work)
    assert [picture.read_bytes() for picture in pictures] == [JPEG, JPEG + b"2"]
    assert turn.images == 2
    assert desk.status() == []

    desk.turn(uses("file_read", path=str(notes)))
    assert desk.results()[-1]["content"] == "Prune in March.\n"

    api.calls.clear()
    phone.asks(
        None, "big.zip is over 20 MB", document=phone.file(b"", file_name="big.zip", file_size=25 * MEGABYTE)
    )
    phone.asks(None, "Send text, a voice note", location={"latitude": 1, "longitude": 2})
    assert "getFile" not in dict(api.calls)
    assert len(desk.show().turns) == 2

    other = desk.ask(q.NewSession(str(desk.repo)))
    desk.ask(q.RunCommand(f"/sessions delete {desk.id} --yes", session=other.id))
    assert not notes.parent.exists()
    phone.sees("The session was deleted.")
    phone.asks("/sessions", other.id)


def test_an_attachment_is_never_written_through_a_link_or_past_the_limits(tmp_path, monkeypatch):
    folder, victim = tmp_path / "attachments", put(tmp_path / "outside/victim", "Mine.")
    folder.symlink_to(victim.parent)
    with refused("storage_failed"):
        transfers.store(folder, "a", b"new")
    folder.unlink()
    folder.mkdir()
    for prefix in ("", "."):
        (folder / f"{prefix}{transfers.safe_name('a', b'new')}").symlink_to(victim)
    assert transfers.store(folder, "a", b"new").read_bytes() == b"new"
    assert [file.read_text() for file in victim.parent.iterdir()] == ["Mine."]

    with refused("too_large"):
        transfers.store(folder, "b", bytes(20 * MEGABYTE + 1))
    os.truncate(put(folder / "earlier", ""), 200 * MEGABYTE)
    with refused("too_large"):
        transfers.store(folder, "b", b"one more")


def test_a_file_comes_from_the_worktree_and_from_nowhere_else(desk, phone):
    outside = put(desk.root / "outside", "Private.")
    put(desk.work / "docs/ripe pears.bin", b"\0\xff")
    put(desk.work / "secret", f"key = {KEY}")
    os.truncate(put(desk.work / "huge", ""), 50 * MEGABYTE + 1)
    os.mkfifo(desk.work / "pipe")
    put(desk.work / "empty", "")
    (desk.work / "link").symlink_to(outside)
    (desk.work / "up").symlink_to(desk.root)
    phone.says("/file docs/ripe pears.bin")
    assert phone.gets("ripe pears.bin") == b"\0\xff"
    for name in (outside, os.path.relpath(outside, desk.work), "link", "up/outside", "~/.gitconfig", ".git"):
        phone.asks(f"/file {name}", "is not one of the worktree's files")
    refusals = {
        "secret": "holds one of your keys",
        "huge": "50 MB",
        "pipe": "not a file",
        "empty": "is empty",
    }
    for name, reason in refusals.items():
        phone.asks(f"/file {name}", reason)
    assert sum(bool(message.file) for message in phone.messages) == 1


def test_a_voice_note_is_transcribed_shown_and_sent(desk, phone, api, connect):
    note = phone.file(b"OggS sound", duration=3)
    phone.asks(None, "telegram.voice.baseUrl", voice=note)
    desk.stop()
    desk.instruments.clear()
    connect(voice={"baseUrl": f"{api.url}/v1/", "language": "en"})
    put(desk.home.auth_file, f'{{"keys": {{"{api.url}/v1": "the-key-of-that-server"}}}}')
    desk.start()
    phone.asks(None, "over 20 MB", voice=note | {"file_size": 25 * MEGABYTE})
    phone.asks(None, "10 minutes", voice=note | {"duration": 601})
    assert "getFile" not in dict(api.calls)

    phone.asks(None, "Heard: Pick the pears.", voice=note)
    fields = {"model": "whisper-1", "language": "en", "file": ("note.ogg", b"OggS sound")}
    assert api.transcriptions == [("Bearer the-key-of-that-server", fields)]
    for answer, said in (((500, b"Overloaded"), "500: Overloaded"), ((200, {"text": " "}), "no words")):
        api.transcribe = lambda answer=answer: answer
        phone.asks(None, said, voice=note)
    assert [turn.prompt for turn in desk.show().turns] == ["Pick the pears."]


@pytest.mark.real_speech
def test_a_spoken_clip_goes_through_a_real_model_to_a_turn(desk, connect):
    words, wave = "Please run the tests and fix the failing one.", desk.root / "note.wav"
    subprocess.run([program("espeak-ng"), "-v", "en-us", "-s", "140", "-w", wave, words], check=True)
    clip = subprocess.run([program("opusenc"), "--quiet", wave, "-"], check=True, capture_output=True).stdout
    phone = connect(voice={"localModel": os.environ["TINYHARNESS_SPEECH_MODEL"]})
    desk.model.plays(says("They pass."))
    phone.says(f"/attach {desk.open().id}")
    phone.asks(None, "They pass.", voice=phone.file(clip, duration=4))
    heard = desk.wait("completed").prompt
    print(phone.sees(f"Heard: {heard}").text)
    assert all(word in heard.lower() for word in ("run", "test", "fix", "failing"))
    phone.asks(None, "not transcribed", voice=phone.file(b"no sound", duration=1))
