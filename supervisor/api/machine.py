"""The requests about the service and its settings."""

import contextlib
import os

import trio

from protocol import __version__
from protocol import requests as q
from protocol import views as v
from protocol.backends import BACKENDS
from protocol.conversation import Usage
from protocol.errors import Code, Refusal
from protocol.settings import Tier
from protocol.states import HOLDING_A_SLOT
from supervisor.api.request import RequestContext, handles
from supervisor.config import subscription
from supervisor.config.layers import user_layer
from supervisor.config.resolve import variables_for
from supervisor.config.trust import trust
from supervisor.git.source import find_source
from supervisor.service import Service
from supervisor.sessions import titles
from supervisor.setup import doctor, first_run, inherited, probes, tier_guess
from supervisor.setup.conformance import Conformance
from supervisor.setup.model_requests import Trial
from supervisor.workflows import eval_fixtures, evals


def _workers(service: Service) -> list[v.WorkerView]:
    """Lists those of running turns first, and then those of turns that wait for a person."""
    found = [
        v.WorkerView(
            pid=worker.child.process.pid,
            session=state.id,
            title=titles.title(state),
            turn=turn.id,
            state=turn.state,
        )
        for state in service.sessions.in_line()
        if (turn := state.current_turn)
        and (worker := service.busy_workers.get(state.id))
        and worker.child.process.returncode is None
    ]
    return sorted(found, key=lambda view: (view.state not in HOLDING_A_SLOT, view.turn))


@handles(q.Ping)
async def ping(_: RequestContext, __: q.Ping) -> str:
    return __version__


@handles(q.GetStatus)
async def status(context: RequestContext, _: object) -> v.Status:
    service = context.service
    service.telegram.recheck_settings()
    sandbox = await service.sandbox()
    workers = _workers(service)
    grants = {}
    with contextlib.suppress(Refusal):  # A broken config grants nothing, since no turn can start.
        grants = user_layer(service.home).values.get("grants", {})
    return v.Status(
        running=True,
        supervisor_pid=os.getpid(),
        worker_pid=workers[0].pid if workers else None,
        workers=workers,
        gateway_pid=service.gateway.pid,
        telegram_pid=service.telegram.pid,
        url=service.gateway.url,
        sandbox=sandbox,
        version=__version__,
        grants=grants,
    )


@handles(q.KillWorker)
async def kill_worker(context: RequestContext, request: q.KillWorker) -> v.Status:
    service = context.service
    if request.session is None:
        name = next((view.session for view in _workers(service)), "")
    else:
        async with service.sessions.use(request.session) as session:
            name = session.state.id
    if worker := service.busy_workers.get(name):
        await worker.child.end()
    return await status(context, request)


@handles(q.Diagnose)
async def diagnose(context: RequestContext, request: q.Diagnose) -> list[v.Check]:
    return await doctor.examine(
        context.service, context.caller, *await context.project_and_subfolder(request.repository)
    )


@handles(q.CheckProvider)
async def check_provider(context: RequestContext, request: q.CheckProvider) -> list[v.Check]:
    settings = context.resolve(await context.project_around(request.repository)).settings
    conformance = Conformance(await Trial.begin(context.service, settings))
    return await conformance.run() if request.run else [conformance.estimate()]


async def _trust_of(context: RequestContext, folder: str) -> v.TrustView:
    view = context.resolve((await find_source(context.service.children, folder)).root, whole=False).trust
    assert view
    return view


@handles(q.WarmUp)
async def warm_up(context: RequestContext, request: q.WarmUp) -> None:
    async with context.session(request.session) as session:
        config = context.resolve(session.state)
        is_idle = not any(other.open_turn_ids for other in context.service.sessions.in_line())
        if (
            config.configured
            and config.config.warmup
            and config.settings.server.local
            and is_idle
            and not session.damage
        ):
            await probes.warm_up(context.service, session, config)


@handles(q.Evaluate)
async def evaluate(context: RequestContext, request: q.Evaluate) -> v.EvalResult:
    service = context.service
    fixture = eval_fixtures.load(request.fixture)
    service.keys.endpoint_for(context.resolve(None).settings)
    name = await evals.begin_trial(
        service, context.client, fixture, variables_for(None, context.variables), {}
    )
    try:
        return await evals.result_of(service.sessions, name)
    finally:
        with trio.CancelScope(shield=True):  # Whoever asked may have pressed Ctrl-C.
            if not service.stopping.is_set():
                await evals.stop_trial(service.sessions, name)


@handles(q.GetTrust)
async def get_trust(context: RequestContext, request: q.GetTrust) -> v.TrustView:
    return await _trust_of(context, request.repository)


@handles(q.Trust)
async def trust_project(context: RequestContext, request: q.Trust) -> v.TrustView:
    shown = await _trust_of(context, request.repository)
    if shown.digest != request.digest:
        raise Refusal(
            Code.NOTHING_PENDING, "The project's settings changed after they were shown. Look again."
        )
    return trust(context.service.home, shown)


@handles(q.ListKeys)
async def list_keys(context: RequestContext, _: q.ListKeys) -> list[v.KeyView]:
    return context.service.keys.listing()


@handles(q.StoreKey)
async def store_key(context: RequestContext, request: q.StoreKey) -> None:
    context.service.keys.store(request.base_url)


@handles(q.ForgetKey)
async def forget_key(context: RequestContext, request: q.ForgetKey) -> None:
    context.service.keys.forget(request.base_url)


@handles(q.ListAddresses)
async def list_addresses(context: RequestContext, _: q.ListAddresses) -> dict[str, str]:
    return first_run.addresses(context.service, context.caller)


@handles(q.FindProviders)
async def find_providers(context: RequestContext, _: q.FindProviders) -> list[v.Offer]:
    return await first_run.find_providers(context.service, context.caller)


@handles(q.ListModels)
async def list_models(context: RequestContext, request: q.ListModels) -> list[str]:
    return await first_run.list_models(
        context.service, first_run.chosen_endpoint(context.service, context.caller, request)
    )


@handles(q.ProposeTiers)
async def propose_tiers(_: RequestContext, request: q.ProposeTiers) -> dict[Tier, str]:
    return tier_guess.propose(request.models, request.chosen)


@handles(q.ListAllModels)
async def list_all_models(context: RequestContext, request: q.ListAllModels) -> v.Models:
    resolved = context.resolve(await context.project_around(request.repository), whole=False)
    return await first_run.all_models(context.service, context.caller, resolved)


@handles(q.ListInherited)
async def list_inherited(context: RequestContext, request: q.ListInherited) -> list[v.Inherited]:
    return inherited.survey(
        context.service, context.caller, *await context.project_and_subfolder(request.repository)
    )[0]


@handles(q.AnswerInherited)
async def answer_inherited(context: RequestContext, request: q.AnswerInherited) -> None:
    place = await context.project_and_subfolder(request.repository)
    inherited.answer(context.service, context.caller, request.digest, request.accept, *place)


@handles(q.SaveSetup)
async def save_setup(context: RequestContext, request: q.SaveSetup) -> Usage:
    return await first_run.save(context.service, context.caller, request)


def _subscription_url(context: RequestContext) -> str:
    return context.service.keys.url_of(BACKENDS["openai-codex"], variables_for(None, context.variables))


@handles(q.SignIn)
async def sign_in(context: RequestContext, request: q.SignIn) -> v.SignInStep:
    if request.code:
        login = await subscription.exchange(request.code, request.verifier)
    else:
        login = await subscription.with_device(
            lambda url, code: context.reply(v.SignInStep(url=url, code=code))
        )
    context.service.keys.store_login(_subscription_url(context), login)
    return v.SignInStep(done=True)


@handles(q.SignOut)
async def sign_out(context: RequestContext, _: q.SignOut) -> bool:
    url = _subscription_url(context)
    was_signed_in = context.service.keys.knows(url)
    context.service.keys.forget(url)
    return was_signed_in
