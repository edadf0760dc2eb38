"""The requests about profiles."""

import os
from pathlib import Path

from protocol import requests as q
from protocol import views as v
from protocol.errors import Code, Refusal
from supervisor.control.call import Call, handles
from supervisor.profiles import choosing, exporting
from supervisor.profiles.merging import Merge


def _path(given: str) -> Path:
    if "\0" in given or not os.path.isabs(given):
        raise Refusal(Code.BAD_REQUEST, "Give the file's full path.")
    return Path(given)


@handles(q.ListProfiles)
async def list_profiles(call: Call, _: q.ListProfiles) -> list[v.Profile]:
    return choosing.listed(call.service.home)


@handles(q.UseProfile)
async def use(call: Call, request: q.UseProfile) -> list[v.Profile]:
    choosing.use(call.service.home, request.name, create=request.create)
    return choosing.listed(call.service.home)


@handles(q.ExportProfile)
async def export(call: Call, request: q.ExportProfile) -> v.Exported:
    name = choosing.named(call.service.home, request.name)
    return exporting.export(call.service, call.caller, name, _path(request.file), overwrite=request.overwrite)


@handles(q.ImportProfile)
async def bring_in(call: Call, request: q.ImportProfile) -> v.ProfileChange:
    name = choosing.named(call.service.home, request.name, may_be_new=request.file is not None)
    merge = Merge(call.service, call.caller, name, None if request.file is None else _path(request.file))
    shown = merge.shown()
    if request.digest not in (None, shown.digest):
        raise Refusal(Code.NOTHING_PENDING, "It has changed since it was shown. Look again.")
    return merge.apply() if request.digest else shown
