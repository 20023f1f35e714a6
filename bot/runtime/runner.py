"""Executes one attempt at a run, and stores its outcome."""

from contextlib import suppress
from typing import NamedTuple, assert_never

from loguru import logger

from bot.agent.outcome import EndAttempt, Failed, Finished, Limited, Outcome, Waiting
from bot.config.config import Config
from bot.core.errors import UserError
from bot.core.routes import Route, decode_route
from bot.models.interface import Unavailable
from bot.runtime import outcomes, steps, waiting
from bot.runtime.journal import StoredJournal
from bot.runtime.progress import RunEnded, RunWaiting
from bot.runtime.services import Services
from bot.runtime.shutdown import Stopping
from bot.sessions import exposure, history, speech
from bot.sessions.audience import claim_workspace
from bot.sessions.runtimes import runtime_of
from bot.tools import memory
from storage import runs
from storage.errors import StoreError
from storage.owners import GATEWAY
from storage.runs import Fenced
from storage.tables import Run, Session
from storage.topics import Topic
from storage.transaction import Transaction

_BUG = "Something went wrong on my side. Please ask again; the details are in the bot's log."


class Claim(NamedTuple):
    """A run that this process may make an attempt at, and its session."""

    run: Run
    session: Session


class RunContext(NamedTuple):
    """What an executor starts from."""

    journal: StoredJournal
    heard_at: Route | None  # where people wait for its words, if anywhere
    notes: list[str]  # what the `memory` tool has kept for this place


async def execute_run(services: Services, claim: Claim) -> None:
    """Executes one attempt at a run, and stores its outcome. An attempt that is fenced off has none."""
    run = claim.run
    ids = {"session": run.session_key, "run": run.id, "task": run.task_id, "tree": run.tree_id}
    with logger.contextualize(**ids), suppress(Fenced):
        try:
            outcome = await _attempt(services, claim)
            if isinstance(outcome, Finished):
                return
            if notice := await services.store.write(apply_outcome, services.config, *claim, outcome):
                services.report_progress(RunWaiting(run, notice))
        finally:
            services.report_progress(RunEnded(run.id))


def apply_outcome(
    tx: Transaction, config: Config, claimed: Run, session: Session, outcome: Waiting | Limited | Failed
) -> str:
    """Suspends or ends a run that has not finished. Returns the notice of a long wait, once that is due."""
    match outcome:
        case Waiting("calls", call_ids):
            steps.park(tx, claimed, session, call_ids)
        case Waiting("provider", outage=Unavailable() as outage):
            return waiting.wait_for_model(tx, config, claimed, session, outage)
        case Waiting("budget"):
            return waiting.wait_for_budget(tx, config, claimed, session)
        case Waiting():
            runs.requeue(tx, claimed)
        case Limited():
            outcomes.halt_at_limit(tx, config, claimed, session, outcome)
        case Failed():
            outcomes.fail(tx, config, claimed, session, outcome)
        case _:
            assert_never(outcome)
    return ""


async def _attempt(services: Services, claim: Claim) -> Outcome:
    """Calls the executor of the session's runtime, and turns what that raises into an outcome."""
    run, session = claim
    try:
        async with services.loading:
            services.shutdown.raise_if_begun()
            context = await services.store.write(_load, services, run, session)
        return await services.executors[runtime_of(session)](services, context)
    except (Fenced, Stopping):
        raise
    except EndAttempt as end:
        return end.outcome
    except Unavailable as outage:
        return Waiting("provider", outage=outage)
    except (UserError, StoreError) as error:
        logger.warning("A run of {} failed: {}", session.key, error)
        return Failed(error)
    except Exception:
        logger.exception("A run of {} failed", session.key)
        return Failed(UserError(_BUG))


def _load(tx: Transaction, services: Services, run: Run, session: Session) -> RunContext:
    claim_workspace(tx, services.config, session.agent_id, decode_route(run.route))
    if services.owner != GATEWAY:  # the news of a channel's change may still be on its way
        tx.wake(Topic.PLACES)
    journal = StoredJournal(services, run, session, history.load(tx, session, run.tree_id))
    notes = memory.recall(tx, services.config, session, run)
    journal.exposure = exposure.add_speakers(tx, services.config, run, (note.author for note in notes))
    return RunContext(journal, speech.heard_at(tx, session, run), [note.text for note in notes])
