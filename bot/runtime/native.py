"""A run by one of the bot's own agents: gives the agent loop its prompt, its model and its tools."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from itertools import product
from zlib import crc32

from bot.agent import faults, prompts
from bot.agent.calls import ModelCalls, Output
from bot.agent.loop import StepPlan, run_loop
from bot.agent.mind import Mind
from bot.agent.outcome import Finished, Outcome, Waiting
from bot.agent.requests import Prompt
from bot.agent.workspace_files import PromptFile
from bot.config.config import Config
from bot.core.markdown import escape
from bot.core.routes import Route, decode_route
from bot.models.client import Answer
from bot.runtime import outcomes, slots, waiting
from bot.runtime.journal import StoredJournal
from bot.runtime.offer import Offer
from bot.runtime.progress import TextArrived, TextEnded
from bot.runtime.runner import RunContext
from bot.runtime.services import Services
from bot.runtime.toolbox import Toolbox
from bot.sessions import posts, speech
from bot.sessions.audience import is_in_private
from bot.sessions.choices import agent_of, models_of, thinking_of
from bot.sessions.reach import folders_of
from bot.subagents.worktrees import diffs, making
from bot.tools import memory
from storage import runs
from storage.tables import Run, Session
from storage.transaction import Transaction

SILENCE_SECONDS = 300


async def run_agent(services: Services, context: RunContext) -> Outcome:
    """Executes an attempt with the agent loop."""
    journal, heard_at, remembered = context
    config, run, session = services.config, journal.run, journal.session
    models, refs = services.models, models_of(config, session)
    models.gates.restore(run.retry_after or {}, run.wait_reason or "")
    outage = models.outage_of(refs, session.agent_id) if run.task_id and not run.steps else None
    if outage is not None and await services.store.read(waiting.stays_queued, config, run, outage):
        return Waiting("provider", outage=outage)
    offer = Offer(services, journal)
    offered = list(offer.tools())
    journal.speaks_by_tool = speech.speaks_by_tool(config, run, offered)
    journal.speak_at(heard_at)
    mind = Mind(config, ModelCalls(models, journal, session.agent_id, run.id), refs)
    if run.purpose == "compact":
        await mind.summarise_all()
        await services.store.write(_finish_compaction, config, run, session)
        return Finished()
    await making.prepare(services, session, run)
    system = _system_prompt(config, journal, offered, remembered)
    await _warn_owners(services, journal, system.files)
    cache_key = session.requester_key or session.id  # siblings are sent to the same cache
    prompt = Prompt(system.shared, (), thinking_of(config, session), cache_key, system.local)

    def on_text(piece: str) -> None:
        if journal.heard_at:
            services.report_progress(TextArrived(run.id, piece))

    def restart_text() -> None:
        services.report_progress(TextEnded(run.id))
        if begun := faults.cut_text(reversed(journal.history.entries)):
            on_text(begun)

    async def plan() -> StepPlan:
        nonlocal prompt
        prompt = replace(prompt, tools=await offer.specs())
        return await mind.plan(prompt)

    async def think() -> Answer:
        hand_over_seconds = config.agents.defaults.subagents.announce_timeout_ms / 1000
        silence = hand_over_seconds if journal.hands_over else SILENCE_SECONDS
        try:
            answer = await mind.reply(prompt, Output(on_text, restart_text, silence))
        finally:
            services.report_progress(TextEnded(run.id))
        if answer.reply.is_final:
            await diffs.take(services, session, run)
        return answer

    use_tools = partial(slots.without_slot, services, run, Toolbox(services, journal, offer).use)
    return await run_loop(journal, plan, think, use_tools)


def _system_prompt(
    config: Config, journal: StoredJournal, tools: list[str], remembered: list[str]
) -> prompts.System:
    run, session = journal.run, journal.session
    agent, route = agent_of(config, session), decode_route(run.route)
    reach = folders_of(config, session, run)
    also_writable = [it for it in reach.writable if it != reach.home]
    named = (reach.home, reach.beside.shared) if reach.beside else (reach.home,)
    read_only = [it for it in named if it not in reach.writable]
    setting = prompts.Setting(agent, tools, route, reach.home, also_writable, read_only)
    if session.requester_key:
        return prompts.subagent_prompt(config, setting, session.requester_key)
    _, channel = config.account(route.account).rules_for(route)
    notes = (channel and channel.system_prompt) or ""
    if journal.speaks_by_tool:
        notes = f"{prompts.ONLY_BY_TOOL}\n\n{notes}".strip()
    with_memory = is_in_private(config, session, run) and config.is_owner(run.asker)
    unseen = memory.unseen(config, remembered, journal.history.entries)
    return prompts.chat_prompt(config, setting, place_notes=notes, with_memory=with_memory, remembered=unseen)


async def _warn_owners(services: Services, journal: StoredJournal, files: Collection[PromptFile]) -> None:
    """Tells each owner, once and in private, of a prompt file that does not reach the model whole."""
    config, agent = services.config, agent_of(services.config, journal.session)
    for file, owner in product((it for it in files if it.problem), config.owners):
        text = f"`{file.name}` of the agent **{escape(agent.name)}** {file.problem}. {file.fix}"
        once = f"prompt-file:{agent.id}:{file.name}:{crc32(file.fix.encode())}:{owner}"
        route = Route.to_person(owner, config.default_account)
        await services.store.write(posts.post, config, journal.run, text, once=once, route=route)


def _finish_compaction(tx: Transaction, config: Config, claimed: Run, session: Session) -> None:
    run = runs.current(tx, claimed)
    posts.post(tx, config, run, "This conversation has been summarised.")
    outcomes.finish(tx, config, run, session)
