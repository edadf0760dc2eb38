"""The jobs that belong to no turn: listing models, and trying one."""

import ssl

import trio

from protocol.conversation import Prompt, estimate_tokens
from protocol.jobs import Listing, Piece, Surveyed, SurveyJob, TrialJob, Tried
from worker.provider.assembler import Assembler
from worker.provider.client import Provider
from worker.provider.errors import ProviderError
from worker.provider.request import request_body

LISTING_SECONDS = 8
TRIAL_SECONDS = 30


async def survey(job: SurveyJob, certificates: ssl.SSLContext) -> Surveyed:
    listings = [Listing()] * len(job.endpoints)

    async def list_models(index: int) -> None:
        try:
            listings[index] = Listing(
                await Provider(job.endpoints[index], certificates).models(LISTING_SECONDS)
            )
        except ProviderError as error:
            listings[index] = Listing(problem=error.reason)

    async with trio.open_nursery() as nursery:
        for index in range(len(listings)):
            nursery.start_soon(list_models, index)
    return Surveyed(listings)


async def trial(job: TrialJob, certificates: ssl.SSLContext) -> Tried:
    async def discard(_: Piece) -> None:
        pass

    body = request_body(job.model, "Answer in one word.", [Prompt("Say OK.")])
    assembler = Assembler(job.endpoint)
    try:
        await Provider(job.endpoint, certificates).stream(body, assembler, TRIAL_SECONDS, discard)
        return Tried(assembler.finish(estimate_tokens(len(body)), "call")[1])
    except ProviderError as error:
        return Tried(problem=error.reason)
