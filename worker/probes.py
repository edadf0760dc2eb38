"""The jobs that belong to no session: listing models, and trying one."""

import ssl

import trio

from protocol.jobs import (
    Describe,
    Described,
    FailAttempt,
    Listing,
    ListModelsJob,
    ModelsListed,
    Piece,
    TrialJob,
    Tried,
)
from worker.provider.client import Provider
from worker.provider.errors import ProviderError


async def survey(job: ListModelsJob, certificates: ssl.SSLContext) -> ModelsListed:
    listings = [Listing()] * len(job.endpoints)

    async def list_models(index: int) -> None:
        try:
            listed = await Provider(job.endpoints[index], certificates).discovery.models()
            listings[index] = Listing(sorted({info.name for info in listed}))
        except ProviderError as error:
            listings[index] = Listing(problem=error.failure.reason)

    async with trio.open_nursery() as nursery:
        for index in range(len(listings)):
            nursery.start_soon(list_models, index)
    return ModelsListed(listings)


async def trial(job: TrialJob, certificates: ssl.SSLContext) -> Tried | Described:
    provider = Provider(job.order.endpoint, certificates)
    if isinstance(job.order, Describe):
        return await provider.discovery.describe(job.order)
    began = trio.current_time()
    arrivals: list[float] = []

    async def note(_: Piece) -> None:
        arrivals.append(trio.current_time() - began)

    outcome = await provider.attempt(job.order, note)
    if isinstance(outcome, FailAttempt):
        return Tried(outcome.usage, outcome)
    return Tried(outcome.usage, None, outcome.reply, next(iter(arrivals), None), trio.current_time() - began)
