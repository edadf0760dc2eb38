"""With its dependencies in place, a project's own commands work confined, with no settings."""

import json
import os
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.needs import program


def succeeds(desk, command, **options):
    (result,) = desk.shell(command, **options)
    assert result["exitCode"] == 0, result
    return result["output"]


def test_pytest_in_a_virtual_environment(confined):
    test = """import multiprocessing.dummy, subprocess
def test_it(tmp_path):
    (tmp_path / "x").write_text("x")
    subprocess.run(["git", "init", tmp_path], check=True)
"""
    confined.open({"test_it.py": test})
    assert "1 passed" in succeeds(confined, f"{sys.executable} -m pytest -q -p no:trio")


def test_make(confined):
    program("make")
    confined.open({"Makefile": "all: a b\na b:\n\tcp Makefile $$(mktemp) && touch $@\n"})
    succeeds(confined, "make -j2")
    assert confined.committed() == ["a", "b"]


def test_npm_test(confined):
    program("npm")
    package = json.dumps({"name": "orchard", "scripts": {"test": "node --test"}})
    confined.open({"package.json": package, "a.test.js": "require('node:test')('it', () => {})"})
    assert "pass 1" in succeeds(confined, "npm test")
    assert succeeds(confined, "npm config get fetch-retries").split() == ["0"]


def test_cargo_test(make_desk, level):
    program("cargo")
    desk = make_desk()
    desk.instruments = [["tests.support.levels:settle_for", level]]
    desk.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    manifest = '[package]\nname = "orchard"\nversion = "0.1.0"\nedition = "2021"\n'
    desk.open({"Cargo.toml": manifest, "src/lib.rs": "#[test] fn it() {}", ".gitignore": "target\n"})
    assert "1 passed" in succeeds(desk, "cargo test --lib")


def test_a_server_that_one_command_starts_serves_the_next_and_ends_with_the_turn(desk_at):
    desk = desk_at("full").open()
    _, fetched = desk.shell(
        "python -um http.server 8000 -b 127.0.0.1 > /tmp/log & until [ -s /tmp/log ]; do sleep .05; done",
        "python -c \"import urllib.request as u; print(u.urlopen('http://127.0.0.1:8000/README.md').read())\"",
    )
    assert "Apples." in fetched["output"]
    assert desk.commands("http.server") == []


def test_a_package_installs_once_the_network_is_approved(confined):
    confined.open({".gitignore": "env\n"})
    shelf = confined.root / "shelf"
    shelf.mkdir()
    with zipfile.ZipFile(shelf / "pear-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("pear.py", "print('ripe')")
        wheel.writestr("pear-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: pear\nVersion: 1\n")
        wheel.writestr("pear-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("pear-1.dist-info/RECORD", "")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", confined.work / "env"], check=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=shelf)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        where = f"--isolated --retries 0 --no-index -f http://127.0.0.1:{server.server_port}"
        install = f"python -m pip --python env install {where} pear && env/bin/python -m pear"
        assert confined.shell(install)[0]["exitCode"] != 0
        assert "ripe" in succeeds(confined, install, network=True)
        server.shutdown()
