"""The jobs that belong to no session: listing models, and trying one."""

import ssl

import trio

from protocol.conversation import Prompt
from protocol.jobs import Ask, CompleteAttempt, Listing, Piece, Surveyed, SurveyJob, TrialJob, Tried
from worker.provider.client import Provider
from worker.provider.errors import ProviderError


async def survey(job: SurveyJob, certificates: ssl.SSLContext) -> Surveyed:
    listings = [Listing()] * len(job.endpoints)

    async def list_models(index: int) -> None:
        try:
            listings[index] = Listing(sorted(await Provider(job.endpoints[index], certificates).models()))
        except ProviderError as error:
            listings[index] = Listing(problem=error.reason)

    async with trio.open_nursery() as nursery:
        for index in range(len(listings)):
            nursery.start_soon(list_models, index)
    return Surveyed(listings)


async def trial(job: TrialJob, certificates: ssl.SSLContext) -> Tried:
    async def discard(_: Piece) -> None:
        pass

    ask = Ask(job.endpoint, job.model, "Answer in one word.", [Prompt("Say OK.")], input_estimate=16)
    outcome = await Provider(job.endpoint, certificates).attempt(ask, discard)
    return Tried(outcome.usage) if isinstance(outcome, CompleteAttempt) else Tried(problem=outcome.reason)
