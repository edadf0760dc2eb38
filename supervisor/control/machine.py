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
from protocol.states import HOLDING_THE_SLOT
from supervisor import doctor
from supervisor.commands import fable, scorecard
from supervisor.config import probing, setup, subscription, switching
from supervisor.config.conformance import Conformance
from supervisor.config.layers import user_layer
from supervisor.config.resolve import variables_for
from supervisor.config.trials import Trial
from supervisor.config.trust import trust
from supervisor.control.call import Call, handles
from supervisor.evals import fixtures
from supervisor.git.source import find_source
from supervisor.processes.workers import Worker
from supervisor.rules import ladder
from supervisor.service import Service
from supervisor.workflows import evals


def _named_worker(service: Service) -> Worker | None:
    """Of the turn that is running, else of one that waits for an approval."""
    turns = [turn for session in service.sessions.in_line() for turn in session.open_turns]
    turns.sort(key=lambda turn: turn.state not in HOLDING_THE_SLOT)
    return next((service.busy_workers[turn.id] for turn in turns if turn.id in service.busy_workers), None)


@handles(q.Ping)
async def ping(_: Call, __: q.Ping) -> str:
    return __version__


@handles(q.GetStatus)
async def status(call: Call, _: object) -> v.Status:
    service = call.service
    service.telegram.look_again()
    sandbox = await service.sandbox()
    worker, grants = _named_worker(service), {}
    with contextlib.suppress(Refusal):  # A broken config grants nothing, since no turn can start.
        grants = user_layer(service.home).values.get("grants", {})
    return v.Status(
        running=True,
        supervisor_pid=os.getpid(),
        worker_pid=worker.child.process.pid if worker and worker.child.process.returncode is None else None,
        gateway_pid=service.gateway.pid,
        telegram_pid=service.telegram.pid,
        url=service.gateway.url,
        sandbox=sandbox,
        version=__version__,
        grants=grants,
    )


@handles(q.KillWorker)
async def kill_worker(call: Call, request: q.KillWorker) -> v.Status:
    if worker := _named_worker(call.service):
        await worker.child.end()
    return await status(call, request)


@handles(q.Diagnose)
async def diagnose(call: Call, request: q.Diagnose) -> list[v.Check]:
    return await doctor.examine(call.service, call.caller, await call.project_around(request.repository))


@handles(q.CheckProvider)
async def check_provider(call: Call, request: q.CheckProvider) -> list[v.Check]:
    settings = call.resolve(await call.project_around(request.repository)).settings
    conformance = Conformance(await Trial.begin(call.service, settings))
    return await conformance.run() if request.run else [conformance.estimate()]


@handles(q.GetSettings)
async def get_settings(call: Call, request: q.GetSettings) -> v.SettingsView:
    state = None
    if request.session:
        async with call.session(request.session) as session:
            state = session.state if session.state.number else None
    resolved = call.resolve(state)
    about_hooks = call.integrations(session, resolved).all_warnings() if state else []
    settings = resolved.settings
    return v.SettingsView(
        configured=resolved.configured,
        backend=settings.backend,
        base_url=settings.url,
        model=settings.model,
        mode=settings.mode,
        approval_policy=settings.approval_policy,
        effort=settings.effort,
        display=resolved.config.display,
        reminders=[
            *scorecard.reminders(call.service, state, resolved),
            *await fable.reminders(call.service, resolved.config),
        ]
        if state
        else [],
        slash_commands=resolved.config.slash_commands,
        warnings=[*resolved.warnings, *about_hooks, *switching.reminder(call.service, call.caller, resolved)],
        agent=settings.agent,
        routed=settings.is_routed,
        overriding=resolved.overriding,
        untrusted=resolved.trust if resolved.trust and not resolved.trust.trusted else None,
    )


async def _trust_of(call: Call, folder: str) -> v.TrustView:
    view = call.resolve((await find_source(call.service.children, folder)).root, whole=False).trust
    assert view
    return view


@handles(q.WarmUp)
async def warm_up(call: Call, request: q.WarmUp) -> None:
    async with call.session(request.session) as session:
        config = call.resolve(session.state)
        is_idle = not any(each.open_turn_ids for each in call.service.sessions.in_line())
        if (
            config.configured
            and config.config.warmup
            and config.settings.server.local
            and is_idle
            and not session.damage
        ):
            await probing.warm_up(call.service, session, config.settings)


@handles(q.Evaluate)
async def evaluate(call: Call, request: q.Evaluate) -> v.EvalResult:
    service, fixture = call.service, fixtures.load(request.fixture)
    service.keys.endpoint_for(call.resolve(None).settings)
    name = await evals.begin_trial(service, call.client, fixture, variables_for(None, call.variables), {})
    try:
        return await evals.result_of(service, name)
    finally:
        with trio.CancelScope(shield=True):  # Whoever asked may have pressed Ctrl-C.
            if not service.stopping.is_set():
                await evals.stop_trial(service, name)


@handles(q.GetTrust)
async def get_trust(call: Call, request: q.GetTrust) -> v.TrustView:
    return await _trust_of(call, request.repository)


@handles(q.Trust)
async def trust_project(call: Call, request: q.Trust) -> v.TrustView:
    shown = await _trust_of(call, request.repository)
    if shown.digest != request.digest:
        raise Refusal(
            Code.NOTHING_PENDING, "The project's settings changed after they were shown. Look again."
        )
    return trust(call.service.home, shown)


@handles(q.ListKeys)
async def list_keys(call: Call, _: q.ListKeys) -> list[v.KeyView]:
    return call.service.keys.listing()


@handles(q.StoreKey)
async def store_key(call: Call, request: q.StoreKey) -> None:
    call.service.keys.store(request.base_url)


@handles(q.ForgetKey)
async def forget_key(call: Call, request: q.ForgetKey) -> None:
    call.service.keys.forget(request.base_url)


@handles(q.ListAddresses)
async def list_addresses(call: Call, _: q.ListAddresses) -> dict[str, str]:
    return setup.addresses(call.service, call.caller)


@handles(q.FindProviders)
async def find_providers(call: Call, _: q.FindProviders) -> list[v.Offer]:
    return await setup.find_providers(call.service, call.caller)


@handles(q.ListModels)
async def list_models(call: Call, request: q.ListModels) -> list[str]:
    return await setup.list_models(call.service, setup.chosen_endpoint(call.service, call.caller, request))


@handles(q.ProposeTiers)
async def propose_tiers(_: Call, request: q.ProposeTiers) -> dict[Tier, str]:
    return ladder.propose(request.models, request.chosen)


@handles(q.ListAllModels)
async def list_all_models(call: Call, request: q.ListAllModels) -> v.Models:
    resolved = call.resolve(await call.project_around(request.repository), whole=False)
    return await setup.all_models(call.service, call.caller, resolved)


@handles(q.ListInherited)
async def list_inherited(call: Call, request: q.ListInherited) -> list[v.Inherited]:
    return switching.survey(call.service, call.caller, await call.project_around(request.repository))[0]


@handles(q.AnswerInherited)
async def answer_inherited(call: Call, request: q.AnswerInherited) -> None:
    switching.answer(call.service, call.caller, request.digest, request.accept)


@handles(q.SaveSetup)
async def save_setup(call: Call, request: q.SaveSetup) -> Usage:
    return await setup.save(call.service, call.caller, request)


def _subscription_url(call: Call) -> str:
    return call.service.keys.url_of(BACKENDS["openai-codex"], variables_for(None, call.variables))


@handles(q.SignIn)
async def sign_in(call: Call, request: q.SignIn) -> v.SignInStep:
    if request.code:
        login = await subscription.exchange(request.code, request.verifier)
    else:
        login = await subscription.with_device(lambda url, code: call.reply(v.SignInStep(url=url, code=code)))
    call.service.keys.store_login(_subscription_url(call), login)
    return v.SignInStep(done=True)


@handles(q.SignOut)
async def sign_out(call: Call, _: q.SignOut) -> bool:
    was_signed_in = call.service.keys.knows(url := _subscription_url(call))
    call.service.keys.forget(url)
    return was_signed_in
