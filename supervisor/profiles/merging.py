"""Merging a profile in. It is worked out whole, and can be shown, before anything is written."""

import contextlib
import hashlib
import os
import time
from pathlib import Path
from typing import Any

from protocol.backends import BACKEND_NAMES, BACKENDS, custom_key_variable
from protocol.errors import Code, Refusal
from protocol.text import decode
from protocol.views import ProfileChange
from supervisor.base.redaction import MARKER
from supervisor.base.storage import remove_tree, writing_to
from supervisor.config import notes
from supervisor.config.compat import definitions
from supervisor.config.files import (
    FORMAT,
    json_text,
    mistake,
    parse_json,
    read_json,
    save,
    text_diff,
    text_from,
)
from supervisor.config.layers import file_layer
from supervisor.profiles import bundle, settings, trust
from supervisor.profiles.bundle import CONFIG, Bundle
from supervisor.profiles.scrubbing import HOME, PATH, Scrubber
from supervisor.service import Caller, Service

WAITING = "untrusted"
"""A folder in a profile, laid out like one, that nothing reads until it is trusted."""


class Merge:
    """A planned merge into a profile: from an archive, a folder or, with no source, its untrusted part."""

    def __init__(self, service: Service, caller: Caller, name: str, source: Path | None) -> None:
        self._service = service
        self._name = name
        folder = service.home.profile(name)
        self._folder = folder
        self._is_trusted = source is None
        source = source or folder / WAITING
        self._source = source
        if not os.path.exists(source):
            raise Refusal(
                Code.BAD_REQUEST,
                f"Nothing in {name} waits to be trusted."
                if self._is_trusted
                else f"There is nothing at {source}.",
            )
        with writing_to(source):
            self._present = bundle.from_folder(folder, follows_links=True)
            self._waiting = bundle.from_folder(folder / WAITING, follows_links=False)
            given = (
                bundle.from_folder(source, follows_links=False)
                if source.is_dir()
                else bundle.unpacked(source)
            )
        if not given:
            raise Refusal(Code.BAD_REQUEST, f"{source} holds nothing of a profile.")
        self._environment = service.environment_of(caller)
        self._user_folder = self._environment.get("HOME") or str(Path.home())
        self._scrubber = Scrubber(service.redactor, self._environment)
        self._writes: Bundle = {}
        self._untrusted: list[str] = []
        self._to_supply: list[str] = []
        self._plan_config(given, caller)
        for path in given.keys() - {CONFIG}:
            self._plan_file(given, path)
        for path in self._writes:
            # Every change of settings follows a link at config.json, as to a repository of dotfiles.
            place = folder if path == CONFIG else folder / path
            if not place.resolve().is_relative_to(folder.resolve()) or (folder / path).is_dir():
                raise Refusal(
                    Code.CONFLICT, f"{folder / path} is a folder, or lies behind a link. Nothing was changed."
                )

    def _plan_config(self, given: Bundle, caller: Caller) -> None:
        file = parse_json(self._source / CONFIG, bundle.text_of(self._source, given, CONFIG))
        if file.values.pop("version", FORMAT) != FORMAT:
            raise mistake(file.place("version"), f"this TinyHarness reads version {FORMAT}")
        own = file_layer(read_json(self._folder / CONFIG)).values
        values = file_layer(file, own.get("providers", {})).values
        values = settings.what_is_new(values, own, self._scrubber.config(own), self._user_folder)
        is_local = trust.names_a_local_model(own) or self._is_in_use_with_a_local_model(caller)
        applied, waiting = (values, {}) if self._is_trusted else trust.split(values, own, is_local=is_local)
        if applied:
            self._plan_json(CONFIG, settings.merged(read_json(self._folder / CONFIG).values, applied))
        if waiting:
            self._untrusted += waiting
            self._plan_json(
                f"{WAITING}/{CONFIG}",
                settings.merged(read_json(self._folder / WAITING / CONFIG).values, waiting),
            )
        self._to_supply += [*self._keys_for(file.values), *settings.blanks(values)]

    def _is_in_use_with_a_local_model(self, caller: Caller) -> bool:
        """Checks the effective settings, since a variable or another tool may have chosen the model."""
        with contextlib.suppress(Refusal):
            if self._name == self._service.home.active_profile:
                resolved = self._service.resolve(None, caller)
                return resolved.configured and resolved.settings.server.local
        return False

    def _plan_json(self, path: str, values: dict[str, Any]) -> None:
        if path == CONFIG:
            file_layer(parse_json(self._source / CONFIG, json_text(values)))
        self._writes[path] = json_text(values, self._folder / path).encode(), False

    def _keys_for(self, values: dict[str, Any]) -> list[str]:
        providers = values.get("providers", {})
        wanted = []
        for name in dict.fromkeys(
            BACKEND_NAMES.get(name.lower(), name) for name in trust.backends_in(values)
        ):
            known = BACKENDS.get(name)
            if (
                known
                and known.needs_key
                and not self._service.keys.knows(self._service.keys.url_of(known, self._environment))
            ):
                wanted.append(known.key_variable or name)
        return wanted + [f"{custom_key_variable(name)}, if {name} needs a key" for name in providers]

    def _plan_file(self, given: Bundle, path: str) -> None:
        content, is_executable = given[path]
        is_text = not bundle.is_binary(content)
        if is_text:
            content = bundle.rewritten(content, lambda text: text.replace(HOME, self._user_folder))
        present = self._present.get(path, (b"", False))[0]
        needs_trust = path.startswith("tools/")
        if not path.startswith(("skills/", "tools/")):
            text = text_from(self._source / path, content, may_guess=path == "AGENTS.md")
            if path.startswith("notes"):
                content = notes.joined(text_from(self._folder / path, present), text)
            needs_trust = definitions.needs_trust(self._source, path, text, replaces=bool(present))
        scrubbed = self._scrubber.file(present, path)
        if path in self._present and (content == present or given[path][0] == scrubbed):
            return
        # In code, `(path)` is the end of a call such as `open(path)`.
        blanks = (MARKER,) if bundle.is_code(path) else (MARKER, PATH)
        if is_text and any(blank in decode(content).stored for blank in blanks):
            self._to_supply.append(path)
        waits = needs_trust and not self._is_trusted
        if waits:
            self._untrusted.append(path)
        self._writes[(f"{WAITING}/" if waits else "") + path] = content, is_executable

    def shown(self, backup: Path | None = None) -> ProfileChange:
        before = self._present | {f"{WAITING}/{path}": file for path, file in self._waiting.items()}
        diffs = []
        for path, (content, _) in sorted(self._writes.items()):
            old = decode(before.get(path, (b"", False))[0]).text
            new = decode(content).text
            diffs.append(
                text_diff(path, old, f"{len(content)} bytes that are no text" if "\0" in new else new)
            )
        return ProfileChange(
            profile=self._name,
            diff=self._service.redactor.text("".join(diffs)),
            digest=hashlib.sha256(repr((self._name, sorted(self._writes.items()))).encode()).hexdigest(),
            untrusted=sorted(self._untrusted),
            supply=sorted(set(self._to_supply)),
            backup=str(backup) if backup else None,
        )

    def apply(self) -> ProfileChange:
        """Makes a backup, then replaces each file whole. If this is cut off, running it again finishes it."""
        backup = self._service.home.state / "backups" / f"{self._name}-{time.time_ns()}.tar.gz"
        with writing_to(self._folder):
            save(backup, bundle.packed(self._present, {}))
            bundle.write(self._writes, self._folder)
            if self._is_trusted:
                remove_tree(self._source)
        return self.shown(backup)
