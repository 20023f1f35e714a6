"""A run in which each step is a prompt to a coding agent."""

import asyncio
from collections.abc import Sequence

from bot.agent import faults
from bot.agent.loop import StepPlan
from bot.agent.outcome import Continue, Failed, Outcome, StepOutcome
from bot.core.entries import Input
from bot.core.errors import UserError
from bot.core.quoting import RUNTIME, as_data
from bot.models import images
from bot.runtime.acp import records, trust
from bot.runtime.acp.exchange import Exchange
from bot.runtime.acp.link import CannotReopen
from bot.runtime.acp.pool import Pool
from bot.runtime.journal import StoredJournal
from bot.runtime.runner import RunContext
from bot.runtime.services import Services
from bot.sessions.reach import reach_of
from bot.subagents import coding_agents
from bot.subagents.worktrees import diffs, making
from bot.undo import tracking

_INTERRUPTED = (
    f"{RUNTIME} You were interrupted while working on what is quoted below. It is not a new request, and "
    "any part of it may have been done. Check what has been, do not repeat that, and finish the rest."
)


async def run_coding_agent(services: Services, context: RunContext) -> Outcome:
    """Executes an attempt by prompting the session's coding agent until it has answered all input."""
    journal, store = context.journal, services.store
    run, session = journal.run, journal.session
    if run.purpose == "compact":
        raise UserError("A coding agent keeps its own history, so there is nothing to summarise.")
    journal.speak_at(context.heard_at)
    await store.read(records.require_rights, services.config, run, session)
    harness = coding_agents.usable(services.config, session.harness)
    await making.prepare(services, session, run)
    folder = await asyncio.to_thread(trust.checked_folder, services.config, session, run)
    try:
        # The mail is taken only once the agent is up, so a crash before that leaves it unsent.
        async with services.holdings.shared(Pool).lend(services, session, harness, folder) as link:
            while True:
                outcome, inputs = await _begin_step(services, journal)
                if not isinstance(outcome, Continue):
                    return outcome
                named = [name for it in inputs for name in it.images]
                shown = await asyncio.to_thread(images.load, services.config.state_dir, named)
                exchange = Exchange(services, journal, link)
                writable = reach_of(services.config, session, run).writable
                async with tracking.watching(services.config, store, services.holdings, run, writable):
                    answer = await exchange.answer(
                        "\n\n".join(it.text for it in inputs), list(shown.values())
                    )
                await diffs.take(services, session, run)
                if not isinstance(outcome := await journal.record(answer), Continue):
                    return outcome
                await store.read(records.require_rights, services.config, run, session)
    except CannotReopen as error:
        if not run.steps:
            return Failed(UserError(f"{error} Spawn a new one, or use /new in its thread."))
        return Failed(UserError(f"{error} Some work may be done."), "lost")


async def _begin_step(services: Services, journal: StoredJournal) -> tuple[StepOutcome, Sequence[Input]]:
    """Begins a step, and returns its input too. What an earlier attempt may have sent is only ever quoted."""
    note = faults.correction(journal.history.entries) if journal.steps else ""
    is_continuing = note and faults.cut_text(reversed(journal.history.entries))
    inputs = []
    if journal.steps and journal.steps == journal.run.steps:
        earlier = await services.store.read(records.inputs_of_task, journal.run, journal.session)
        inputs.append(Input(f"{_INTERRUPTED}\n" + as_data("\n\n".join(it.text for it in earlier))))
    read = len(journal.history.entries)
    outcome = await journal.begin_step(note, StepPlan("nothing" if is_continuing else "all"))
    return outcome, [*inputs, *(it for it in journal.history.entries[read:] if isinstance(it, Input))]
