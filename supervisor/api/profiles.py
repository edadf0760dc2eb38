"""The requests about profiles."""

import os
from pathlib import Path

from protocol import requests as q
from protocol import views as v
from protocol.errors import Code, Refusal
from supervisor.api.request import RequestContext, handles
from supervisor.profiles import exporting, selection
from supervisor.profiles.merging import Merge


def _absolute_path(given: str) -> Path:
    if "\0" in given or not os.path.isabs(given):
        raise Refusal(Code.BAD_REQUEST, "Give the file's full path.")
    return Path(given)


@handles(q.ListProfiles)
async def list_profiles(context: RequestContext, _: q.ListProfiles) -> list[v.Profile]:
    return selection.listed(context.service.home)


@handles(q.UseProfile)
async def use(context: RequestContext, request: q.UseProfile) -> list[v.Profile]:
    selection.use(context.service.home, request.name, create=request.create)
    return selection.listed(context.service.home)


@handles(q.ExportProfile)
async def export(context: RequestContext, request: q.ExportProfile) -> v.Exported:
    name = selection.named(context.service.home, request.name)
    return exporting.export(
        context.service, context.caller, name, _absolute_path(request.file), overwrite=request.overwrite
    )


@handles(q.ImportProfile)
async def import_profile(context: RequestContext, request: q.ImportProfile) -> v.ProfileChange:
    name = selection.named(context.service.home, request.name, may_be_new=request.file is not None)
    merge = Merge(
        context.service, context.caller, name, None if request.file is None else _absolute_path(request.file)
    )
    shown = merge.shown()
    if request.digest not in (None, shown.digest):
        raise Refusal(Code.NOTHING_PENDING, "It has changed since it was shown. Look again.")
    return merge.apply() if request.digest else shown
