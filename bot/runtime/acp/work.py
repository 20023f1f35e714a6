"""A run in which each step is a prompt to a coding agent."""

import asyncio
from collections.abc import Sequence

from bot.agent import faults
from bot.agent.loop import StepPlan
from bot.core.entries import Input
from bot.core.quoting import RUNTIME, as_data
from bot.models import images
from bot.runtime.acp import records, trust
from bot.runtime.acp.exchange import Exchange
from bot.runtime.acp.link import CannotReopen
from bot.runtime.acp.pool import Pool
from bot.runtime.journal import StoredJournal
from bot.runtime.services import Services
from bot.sessions.reach import reach_of
from bot.subagents import coding_agents
from bot.subagents.worktrees import diffs, making
from bot.undo import tracking

_INTERRUPTED = (
    f"{RUNTIME} You were interrupted while working on what is quoted below. It is not a new request, and "
    "any part of it may have been done. Check what has been, do not repeat that, and finish the rest."
)


async def work(services: Services, journal: StoredJournal) -> None:
    run, session, store = journal.run, journal.session, services.store
    await store.read(records.require_rights, services.config, run, session)
    harness = coding_agents.usable(services.config, session.harness)
    await making.prepare(services, session, run)
    folder = await asyncio.to_thread(trust.checked_folder, services.config, session, run)
    try:
        # The mail is taken only once the agent is up, so a crash before that leaves it unsent.
        async with services.holdings.shared(Pool).lend(services, session, harness, folder) as link:
            while inputs := await _next_inputs(services, journal):
                named = [name for it in inputs for name in it.images]
                shown = await asyncio.to_thread(images.load, services.config.state_dir, named)
                exchange = Exchange(services, journal, link)
                writable = reach_of(services.config, session, run).writable
                async with tracking.watching(services.config, store, services.holdings, run, writable):
                    answer = await exchange.answer(
                        "\n\n".join(it.text for it in inputs), list(shown.values())
                    )
                await diffs.take(services, session, run)
                if not await journal.record(answer):
                    return
                await store.read(records.require_rights, services.config, run, session)
    except CannotReopen as error:
        if not run.steps:
            raise CannotReopen(f"{error} Spawn a new one, or use /new in its thread.") from None
        await store.write(records.lose, services.config, run, session, f"{error} Some work may be done.")


async def _next_inputs(services: Services, journal: StoredJournal) -> Sequence[Input]:
    """Empty if the run has ended. What an earlier attempt may have sent is only ever quoted."""
    note = faults.correction(journal.history.entries) if journal.steps else ""
    is_continuing = note and faults.cut_text(reversed(journal.history.entries))
    inputs = []
    if journal.steps and journal.steps == journal.run.steps:
        earlier = await services.store.read(records.inputs_of_task, journal.run, journal.session)
        inputs.append(Input(f"{_INTERRUPTED}\n" + as_data("\n\n".join(it.text for it in earlier))))
    read = len(journal.history.entries)
    if not await journal.begin_step(note, StepPlan("nothing" if is_continuing else "all")):
        return []
    return [*inputs, *(it for it in journal.history.entries[read:] if isinstance(it, Input))]
