"""Carries out one attempt at a run, and commits how it ended."""

import asyncio
from contextlib import suppress
from importlib import import_module
from typing import NamedTuple

from loguru import logger

from bot.agent.budget import LimitReached, NoRoomYet
from bot.core.errors import UserError
from bot.core.routes import Route, decode_route
from bot.models.interface import Unavailable
from bot.runtime import native, outcomes, steps, waiting
from bot.runtime.journal import StoredJournal
from bot.runtime.progress import RunEnded, RunWaiting
from bot.runtime.services import Services
from bot.runtime.shutdown import Stopping
from bot.runtime.toolbox import Unanswered
from bot.sessions import exposure, history, speech
from bot.sessions.audience import claim_workspace
from bot.tools import memory
from storage import runs
from storage.errors import StoreError
from storage.owners import GATEWAY
from storage.runs import Fenced, Requeue
from storage.tables import Run, Session
from storage.topics import Topic
from storage.transaction import Transaction

_BUG = "Something went wrong on my side. Please ask again; the details are in the bot's log."


class Claim(NamedTuple):
    run: Run
    session: Session


async def carry_out(services: Services, claim: Claim) -> None:
    run, session = claim
    write = services.store.write
    with suppress(Fenced):
        try:
            async with services.loading:
                services.shutdown.raise_if_begun()
                journal, heard_at, remembered = await write(_load, services, run, session)
            if session.harness:
                await _work_by_coding_agent(services, journal, heard_at)
            else:
                await native.work(services, journal, heard_at, remembered)
        except (Fenced, Stopping):
            raise
        except Requeue:
            await write(runs.requeue, run)
        except Unanswered as unanswered:
            await write(steps.park, run, session, unanswered.call_ids)
        except LimitReached as reached:
            await write(outcomes.halt_at_limit, services.config, run, session, reached)
        except Unavailable as outage:
            _announce(
                services, run, await write(waiting.wait_for_model, services.config, run, session, outage)
            )
        except NoRoomYet:
            _announce(services, run, await write(waiting.wait_for_budget, services.config, run, session))
        except (UserError, StoreError) as error:
            logger.warning("A run of {} failed: {}", session.key, error)
            await write(outcomes.fail, services.config, run, session, error)
        except Exception:
            logger.exception("A run of {} failed", session.key)
            await write(outcomes.fail, services.config, run, session, UserError(_BUG))
        finally:
            services.report_progress(RunEnded(run.id))


def _announce(services: Services, run: Run, notice: str) -> None:
    if notice:
        services.report_progress(RunWaiting(run, notice))


def _load(
    tx: Transaction, services: Services, run: Run, session: Session
) -> tuple[StoredJournal, Route | None, list[str]]:
    claim_workspace(tx, services.config, session.agent_id, decode_route(run.route))
    if services.owner != GATEWAY:  # the news of a channel's change may still be on its way
        tx.wake(Topic.PLACES)
    journal = StoredJournal(services, run, session, history.load(tx, session, run.tree_id))
    notes = memory.recall(tx, services.config, session, run)
    journal.exposure = exposure.add_speakers(tx, services.config, run, (note.author for note in notes))
    return journal, speech.heard_at(tx, session, run), [note.text for note in notes]


async def _work_by_coding_agent(services: Services, journal: StoredJournal, heard_at: Route | None) -> None:
    if journal.run.purpose == "compact":
        raise UserError("A coding agent keeps its own history, so there is nothing to summarise.")
    await asyncio.to_thread(import_module, "bot.runtime.acp.work")
    from bot.runtime.acp.work import work

    journal.speak_at(heard_at)
    await work(services, journal)
