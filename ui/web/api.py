"""`POST /api/NAME`: the supervisor's own requests, as JSON."""

from typing import Any, TypeVar

import msgspec
from aiohttp import web

from protocol import requests as q
from protocol.errors import Code, Refusal
from ui.web.supervisor import SUPERVISOR

Body = TypeVar("Body")
REQUESTS: dict[str, type[q.Request[Any]]] = {
    "status": q.GetStatus,
    "sessions": q.ListSessions,
    "new": q.NewSession,
    "show": q.Show,
    "rename": q.Rename,
    "mark": q.Mark,
    "archive": q.Archive,
    "delete": q.Delete,
    "revert": q.Revert,
    "save-rules": q.SaveRules,
    "save-routing": q.SaveRouting,
    "save-server": q.SaveServer,
    "server-sign-in": q.SignInToServer,
    "server-sign-out": q.SignOutOfServer,
    "turn": q.ShowTurn,
    "context": q.GetContext,
    "send": q.Send,
    "wait": q.Wait,
    "answer-approval": q.AnswerApproval,
    "answer": q.AnswerQuestion,
    "usage": q.GetUsage,
    "cancel": q.Cancel,
    "release": q.Release,
    "recover": q.Recover,
    "commit": q.RetryCommit,
    "rerun": q.RerunWithNetwork,
    "review-hooks": q.ReviewHooks,
    "diff": q.GetDiff,
    "undo": q.Undo,
    "redo": q.Redo,
    "fork": q.Fork,
    "rewind": q.Rewind,
    "retry": q.Retry,
    "try": q.TrySeveral,
    "compare": q.Compare,
    "keep": q.KeepVariant,
    "apply": q.Apply,
    "live": q.SetLive,
    "merge": q.Merge,
    "preview-merge": q.PreviewMerge,
    "target": q.ChooseTarget,
    "update": q.UpdateFromSource,
    "resolve": q.ResolveConflict,
    "abandon": q.Abandon,
    "cleanup": q.Cleanup,
    "adopt": q.Adopt,
    "relocate": q.Relocate,
    "preparation": q.GetPreparation,
    "prepare": q.Prepare,
    "stop-install": q.StopInstall,
    "processes": q.ListProcesses,
    "stop-process": q.StopProcess,
    "restart-process": q.RestartProcess,
    "verify": q.Verify,
    "take-control": q.TakeControl,
    "command": q.RunCommand,
    "warm-up": q.WarmUp,
    "complete": q.Complete,
    "complete-folder": q.CompleteFolder,
    "keys": q.ListKeys,
    "forget-key": q.ForgetKey,
    "settings": q.GetSettings,
    "trust": q.Trust,
    "providers": q.FindProviders,
    "models": q.ListModels,
    "setup": q.SaveSetup,
    "all-models": q.ListAllModels,
    "inherited": q.ListInherited,
    "answer-inherited": q.AnswerInherited,
    "import": q.Import,
    "tiers": q.ProposeTiers,
    "recall": q.Recall,
    "why": q.Why,
    "proposals": q.ListProposals,
    "answer-proposal": q.AnswerProposal,
    "profiles": q.ListProfiles,
    "use-profile": q.UseProfile,
    "export-profile": q.ExportProfile,
    "import-profile": q.ImportProfile,
}


def json_response(value: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")


async def forward(request: web.Request) -> web.Response:
    kind = REQUESTS.get(request.match_info["name"])
    if kind is None:
        raise web.HTTPNotFound
    return json_response(await request.app[SUPERVISOR].ask(await body_of(request, kind)))


async def body_of(request: web.Request, kind: type[Body]) -> Body:
    try:
        return msgspec.json.decode(await request.read(), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refusal(Code.BAD_REQUEST, f"The request is malformed: {error}.") from None
