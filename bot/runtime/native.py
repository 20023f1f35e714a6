"""A run by one of the bot's own agents: gives the agent loop its prompt, its model and its tools."""

from bot.agent import prompts
from bot.agent.loop import run_loop
from bot.agent.mind import Mind
from bot.agent.requests import Prompt
from bot.config.config import Config
from bot.core.routes import Route, decode_route
from bot.models.client import Answer
from bot.runtime import outcomes
from bot.runtime.events import TextArrived, TextEnded
from bot.runtime.journal import StoredJournal
from bot.runtime.offer import Offer
from bot.runtime.services import Services
from bot.runtime.toolbox import Toolbox
from bot.sessions import posts, speech
from bot.sessions.choices import agent_of, models_of, thinking_of
from bot.sessions.company import is_in_private
from bot.sessions.reach import usual_home
from bot.subagents.worktrees import diffs, making
from bot.tools import memory
from storage import runs
from storage.tables import Run, Session
from storage.transaction import Transaction

SILENCE_SECONDS = 300


async def work(
    services: Services, journal: StoredJournal, heard_at: Route | None, remembered: list[str]
) -> None:
    config, run, session = services.config, journal.run, journal.session
    offer = Offer(services, journal)
    offered = list(offer.tools())
    journal.speaks_by_tool = speech.speaks_by_tool(config, run, offered)
    journal.speak_at(heard_at)
    mind = Mind(config, services.models, journal, session.agent_id, models_of(config, session))
    if run.purpose == "compact":
        if count := len(journal.history.entries):
            await mind.summarise(count)
        await services.store.write(_finish_compaction, config, run, session)
        return
    await making.prepare(services, session, run)
    system = _system_prompt(config, journal, offered, remembered)
    cache_key = session.requester_key or session.id  # siblings are sent to the same cache

    def on_text(piece: str) -> None:
        if journal.heard_at:
            services.emit(TextArrived(run.id, piece))

    def end_text() -> None:
        services.emit(TextEnded(run.id))

    async def think() -> Answer:
        prompt = Prompt(
            system.shared, await offer.specs(), thinking_of(config, session), cache_key, system.local
        )
        hand_over_seconds = config.agents.defaults.subagents.announce_timeout_ms / 1000
        try:
            silence = hand_over_seconds if journal.hands_over else SILENCE_SECONDS
            answer = await mind.reply(prompt, silence, on_text, on_retry=end_text)
        finally:
            end_text()
        if not answer.reply.calls:
            await diffs.take(services, session, run)
        return answer

    await run_loop(journal, think, Toolbox(services, journal, offer).use)


def _system_prompt(
    config: Config, journal: StoredJournal, tools: list[str], remembered: list[str]
) -> prompts.System:
    run, session = journal.run, journal.session
    agent, route = agent_of(config, session), decode_route(run.route)
    setting = prompts.Setting(agent, tools, route, usual_home(config, session, run))
    if session.requester_key:
        return prompts.subagent_prompt(config, setting, session.requester_key)
    _, channel = config.account(route.account).rules_for(route)
    notes = (channel and channel.system_prompt) or ""
    if journal.speaks_by_tool:
        notes = f"{prompts.ONLY_BY_TOOL}\n\n{notes}".strip()
    with_memory = is_in_private(config, session, run) and config.is_owner(run.asker)
    unseen = memory.unseen(config, remembered, journal.history.entries)
    return prompts.chat_prompt(config, setting, place_notes=notes, with_memory=with_memory, remembered=unseen)


def _finish_compaction(tx: Transaction, config: Config, claimed: Run, session: Session) -> None:
    run = runs.current(tx, claimed)
    posts.post(tx, config, run, "This conversation has been summarised.")
    outcomes.finish(tx, config, run, session)
