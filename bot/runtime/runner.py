"""Carries out one attempt at a run, and commits how it ended."""

import asyncio
from contextlib import suppress
from importlib import import_module
from typing import NamedTuple

from loguru import logger

from bot.agent import prompts
from bot.agent.budget import LimitReached
from bot.agent.loop import run_loop
from bot.agent.mind import Mind
from bot.agent.requests import Prompt
from bot.config.config import Config
from bot.core.errors import UserError
from bot.core.routes import Route, decode_route
from bot.models.client import Answer
from bot.runtime import outcomes, steps
from bot.runtime.events import RunEnded, TextArrived, TextEnded
from bot.runtime.journal import StoredJournal
from bot.runtime.services import Services
from bot.runtime.toolbox import Toolbox, Unanswered
from bot.sessions import history, posts, speech
from bot.sessions.choices import agent_of, models_of, thinking_of
from bot.sessions.reach import usual_home
from bot.subagents.worktrees import diffs, making
from bot.tools import memory
from storage import runs
from storage.errors import StoreError
from storage.runs import Fenced
from storage.tables import Run, Session
from storage.transaction import Transaction

SILENCE_SECONDS = 300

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
                journal, heard_at, remembered = await write(_load, services, run, session)
            if session.harness:
                await _work_by_coding_agent(services, journal, heard_at)
            else:
                await _work(services, journal, heard_at, remembered)
        except Fenced:
            raise
        except Unanswered as unanswered:
            await write(steps.park, run, session, unanswered.call_ids)
        except LimitReached as reached:
            await write(outcomes.halt_at_limit, services.config, run, session, reached)
        except (UserError, StoreError) as error:
            logger.warning("A run of {} failed: {}", session.key, error)
            await write(outcomes.fail, services.config, run, session, str(error))
        except Exception:
            logger.exception("A run of {} failed", session.key)
            await write(outcomes.fail, services.config, run, session, _BUG)
        finally:
            services.emit(RunEnded(run.id))


def _load(
    tx: Transaction, services: Services, run: Run, session: Session
) -> tuple[StoredJournal, Route | None, list[str]]:
    journal = StoredJournal(services, run, session, history.load(tx, session))
    return journal, speech.heard_at(tx, session, run), memory.recall(tx, session, run)


async def _work_by_coding_agent(services: Services, journal: StoredJournal, heard_at: Route | None) -> None:
    if journal.run.purpose == "compact":
        raise UserError("A coding agent keeps its own history, so there is nothing to summarise.")
    await asyncio.to_thread(import_module, "bot.runtime.acp.work")
    from bot.runtime.acp.work import work

    journal.speak_at(heard_at)
    await work(services, journal)


async def _work(
    services: Services, journal: StoredJournal, heard_at: Route | None, remembered: list[str]
) -> None:
    config, run, session = services.config, journal.run, journal.session
    toolbox = Toolbox(services, journal)
    offered = list(toolbox.offered())
    journal.speaks_by_tool = speech.speaks_by_tool(config, run, offered)
    journal.speak_at(heard_at)
    mind = Mind(config, services.models, journal, session.agent_id, models_of(config, session))
    if run.purpose == "compact":
        if count := len(journal.history.entries):
            await mind.summarise(count)
        await services.store.write(_finish_compaction, config, run, session)
        return
    await making.prepare(services, session, run)
    system = _system_prompt(
        config, run, session, offered, memory.unseen(config, remembered, journal.history.entries)
    )
    cache_key = session.requester_key or session.id  # siblings are sent to the same cache

    def on_text(piece: str) -> None:
        if journal.heard_at:
            services.emit(TextArrived(run.id, piece))

    def end_text() -> None:
        services.emit(TextEnded(run.id))

    async def think() -> Answer:
        prompt = Prompt(
            system.shared, await toolbox.specs(), thinking_of(config, session), cache_key, system.local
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

    await run_loop(journal, think, toolbox.use)


def _system_prompt(
    config: Config, run: Run, session: Session, tools: list[str], remembered: list[str]
) -> prompts.System:
    agent, route = agent_of(config, session), decode_route(run.route)
    setting = prompts.Setting(agent, tools, route, usual_home(config, session, run))
    if session.requester_key:
        return prompts.subagent_prompt(config, setting, session.requester_key)
    _, channel = config.account(route.account).rules_for(route)
    notes = (channel and channel.system_prompt) or ""
    if speech.speaks_by_tool(config, run, tools):
        notes = f"{prompts.ONLY_BY_TOOL}\n\n{notes}".strip()
    with_memory = route.is_direct and config.is_owner(run.asker)
    return prompts.chat_prompt(
        config, setting, place_notes=notes, with_memory=with_memory, remembered=remembered
    )


def _finish_compaction(tx: Transaction, config: Config, claimed: Run, session: Session) -> None:
    run = runs.current(tx, claimed)
    posts.post(tx, config, run, "This conversation has been summarised.")
    outcomes.finish(tx, config, run, session)
