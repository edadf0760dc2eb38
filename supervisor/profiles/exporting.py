"""A profile as an archive that can be given to anyone."""

from pathlib import Path

from protocol.errors import Code, Refusal
from protocol.home import Home
from protocol.views import Exported
from supervisor.base import destinations
from supervisor.base.storage import writing_to
from supervisor.config import notes
from supervisor.config.files import json_text, read_json, read_text
from supervisor.config.layers import file_layer
from supervisor.profiles import bundle
from supervisor.profiles.bundle import CONFIG, LEFT_OUT, Bundle
from supervisor.profiles.scrubbing import Scrubber
from supervisor.service import Caller, Service


def export(service: Service, caller: Caller, name: str, file: Path, *, overwrite: bool) -> Exported:
    present = destinations.existing_stamp(service.home, file)
    if present and not (overwrite or bundle.is_an_export(file)):
        raise Refusal(
            Code.CONFLICT, f"{file} exists, and is no exported profile. To replace it, add --force."
        )
    folder = service.home.profile(name)
    # These two teach the redactor the keys in other tools' files, and our stored ones.
    service.resolve(None, caller, whole=False)
    service.keys.listing()
    scrubber = Scrubber(service.redactor, service.environment_of(caller))
    with writing_to(folder):
        files = _with_projects(service.home, folder, bundle.from_folder(folder, follows_links=True))
    values = file_layer(read_json(folder / CONFIG)).values
    portable: Bundle = {CONFIG: (json_text(scrubber.config(values)).encode(), False)}
    for path, (content, is_executable) in files.items():
        scrubbed = scrubber.file(content, path)
        if scrubbed is not None:
            portable.setdefault(path, (scrubbed, is_executable))
    left_out = list(dict.fromkeys(scrubber.left_out))
    destinations.write(service.home, file, bundle.packed(portable, {LEFT_OUT: left_out}), replacing=present)
    return Exported(file=str(file), left_out=left_out)


def _with_projects(home: Home, folder: Path, files: Bundle) -> Bundle:
    """Adds each project's notes and saved prompts under its folder's name, as another machine knows it."""
    for file in notes.all_files(home):
        name = f"notes/{notes.project_name(file.stem)}.md"
        if added := "\n".join(" ".join(text.split()) for text in notes.stored_in(file).values()):
            files[name] = notes.joined(bundle.text_of(folder, files, name), added), False
    for file in sorted((home.state / "projects").glob("*/prompts/*.md")):
        project = notes.project_name(file.parent.parent.name)
        files[f"prompts/{project}/{file.name}"] = read_text(file).encode(), False
    return files
