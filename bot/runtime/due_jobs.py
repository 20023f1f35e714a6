"""Fires the jobs that are due, each with the rights that its creator has now."""

import asyncio

from loguru import logger

from bot.core.errors import UserError
from bot.core.routes import LOCAL_ASKER, decode_route
from bot.runtime.scheduler import AsyncJob, in_gateway
from bot.runtime.services import Services
from bot.schedules import firing
from bot.tools import policy
from storage import schedules, sessions
from storage.errors import StoreError
from storage.tables import Job
from storage.transaction import Transaction

LOOKUP_SECONDS = 20


async def fire_all(services: Services) -> None:
    due = await services.store.write(firing.take_due, services.config)
    await asyncio.gather(*(_attempt(services, job) for job in due))


async def _attempt(services: Services, job: Job) -> None:
    try:
        async with asyncio.timeout(LOOKUP_SECONDS):
            obstacle = await _lost_access(services, job)
        await services.store.write(_fire_or_suspend, services, job, obstacle)
    except (UserError, StoreError, TimeoutError) as error:
        logger.warning("The job {} will be tried again in a minute: {!r}", job.id, error)


async def _lost_access(services: Services, job: Job) -> str:
    route = decode_route(job.route)
    if route.is_local:
        return ""
    if route.sender not in services.channels:
        return "the account that it reports through is not connected"
    if job.asker == LOCAL_ASKER or await services.still_hears[route.sender](route, job.asker):
        await services.learn_viewers(route)
        return ""
    return "the person who made it no longer has access"


def _fire_or_suspend(tx: Transaction, services: Services, taken: Job, obstacle: str) -> None:
    config, job = services.config, schedules.find(tx, taken.id)
    if not job or job.due_at != taken.due_at:  # it was changed while Discord was asked
        return
    session, origin = sessions.get(tx, job.session_key), firing.origin_of(job)
    if session.agent_id not in config.agents_by_id:
        obstacle = f"the agent {session.agent_id} was removed from the config"
    caller = None if obstacle else policy.caller_for(config, session, origin, services.all_tools())
    if caller and "cron" in caller.tools:
        firing.fire(tx, caller, job)
    else:
        firing.suspend(tx, config, job, obstacle or "the person who made it no longer has the cron tool")


CRON_JOB = AsyncJob(
    "cron",
    lambda tx, _: schedules.next_due(tx),
    fire_all,
    enabled=lambda config, owner: in_gateway(config, owner) and config.cron.enabled,
)
