"""Ends the work that is no longer allowed, after an edit of the config or a change while the bot was down."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from loguru import logger

from bot.config.channels import Speaker, policy_of
from bot.config.config import Config
from bot.core.errors import UserError
from bot.core.routes import Route, decode_route
from bot.runtime import recovery
from bot.runtime.services import Services
from bot.sessions import posts, threads
from bot.subagents import lifecycle, stopping
from bot.turns import course
from storage import bindings, mail, pairings, runs, sessions, tasks, turns
from storage.tables import Origin
from storage.transaction import Transaction

ASK_AGAIN_SECONDS = 5

_NO_ACCESS = "The person who asked for it no longer has access."
_NO_AGENT = "The agent {} was removed from the config, so its work was stopped."


@dataclass(frozen=True, slots=True)
class Revocation:
    services: Services
    old: Config  # work is wound up under the config that still knows its agents and accounts
    new: Config

    def carry_out(self, tx: Transaction) -> list[str]:
        """Returns lines for the log."""
        notes = [*self._end_work_of_people(tx), *self._end_work_of_agents(tx)]
        recovery.end_bindings_turned_off(tx, self.new)
        return list(dict.fromkeys(notes))

    def _end_work_of_people(self, tx: Transaction) -> list[str]:
        notes = []

        def is_revoked(work: Origin) -> bool:
            if reason := self._is_ours(work) and self._newly_refused(work):
                notes.append(f"Stopped the work of {work.asker}: {reason}.")
            return bool(reason)

        _halt_everywhere(tx, self.old, is_revoked)
        return notes

    def _newly_refused(self, work: Origin) -> str | None:
        route, (service, _, user_id) = decode_route(work.route), work.asker.partition(":")
        if service != route.channel:
            return None
        is_paired = (route.account, user_id) in self.services.paired_since
        old, new = policy_of(self.old, route), policy_of(self.new, route)
        for roles in self._possible_roles(route, user_id):
            speaker = Speaker(user_id, roles, is_paired)
            if not old.refusal(speaker) and (reason := new.refusal(speaker)):
                return reason
        return None

    def _possible_roles(self, route: Route, user_id: str) -> list[tuple[str, ...]]:
        """If they are forgotten, as after a restart, any that could have admitted it. Doubt then stops it."""
        if (seen := self.services.roles_seen.get((route.guild, user_id))) is not None:
            return [seen]
        return [(), *((role,) for role in policy_of(self.old, route).allowing_roles())]

    def _end_work_of_agents(self, tx: Transaction) -> list[str]:
        removed = sorted(self.old.agents_by_id.keys() - self.new.agents_by_id.keys())
        for agent_id in removed:
            self._end_work_of_agent(tx, agent_id)
        return [_NO_AGENT.format(agent_id) for agent_id in removed]

    def _end_work_of_agent(self, tx: Transaction, agent_id: str) -> None:
        config, reason = self.old, _NO_AGENT.format(agent_id)

        def is_its(session_key: str) -> bool:
            return sessions.get(tx, session_key).agent_id == agent_id

        for turn in turns.all_open(tx):
            if self._is_ours(turn) and is_its(turn.session_key):
                course.abort(tx, config, turn.id, reason)
        for root_key in filter(is_its, _busy_conversations(tx)):
            if (run := runs.live(tx, root_key)) and self._is_ours(run):
                posts.post(tx, config, run, reason)
            stopping.halt(tx, config, sessions.get(tx, root_key), self._is_ours, reason)
        for task in tasks.all_unfinished(tx):
            if self._is_ours(task) and is_its(task.child_key):
                lifecycle.end_task(tx, config, task, "failed", reason)
        for binding in bindings.all_open(tx):
            if is_its(binding.session_key) or is_its(sessions.get(tx, binding.session_key).root_key):
                threads.end(tx, config, binding, "its agent was removed")

    def _is_ours(self, work: Origin) -> bool:
        """Another process goes by the config that it started with."""
        return work.owner == self.services.owner


def end_unheard_work(tx: Transaction, services: Services) -> set[tuple[str, str]]:
    """Before work resumes. Returns the routes and askers that depend on a role, which only Discord knows."""
    config, paired, doubtful = services.config, pairings.approved_since(tx), set()
    waiting = [letter for key in _busy_conversations(tx) for letter in mail.unread(tx, key)]
    own = (
        it for it in (*runs.all_live(tx), *tasks.all_unfinished(tx), *waiting) if it.owner == services.owner
    )
    for asked in {(work.route, work.asker) for work in own}:
        route, (service, _, user_id) = decode_route(asked[0]), asked[1].partition(":")
        if service != route.channel or route.sender not in services.still_hears:
            continue
        policy = policy_of(config, route)
        if config.is_owner(asked[1]) and policy.allows_anyone():
            continue  # an owner's request can write to a conversation in which they are not heard
        speaker = Speaker(user_id, policy.allowing_roles(), (route.account, user_id) in paired)
        if reason := policy.refusal(speaker):
            _end_work_asked(tx, config, asked, reason)
        elif policy.refusal(replace(speaker, roles=())):
            doubtful.add(asked)
    return doubtful


async def end_if_role_was_lost(services: Services, asked: tuple[str, str]) -> None:
    route = decode_route(asked[0])
    while True:
        with suppress(UserError):
            if not await services.still_hears[route.sender](route, asked[1]):
                await services.store.write(_end_work_asked, services.config, asked, "they lack the role")
            return
        await asyncio.sleep(ASK_AGAIN_SECONDS)


def _end_work_asked(tx: Transaction, config: Config, asked: tuple[str, str], reason: str) -> None:
    _halt_everywhere(tx, config, lambda work: (work.route, work.asker) == asked)
    logger.warning("Stopped the work of {}: {}.", asked[1], reason)


def _halt_everywhere(tx: Transaction, config: Config, is_meant: Callable[[Origin], bool]) -> None:
    for root_key in _busy_conversations(tx):
        stopping.halt(tx, config, sessions.get(tx, root_key), is_meant, _NO_ACCESS)


def _busy_conversations(tx: Transaction) -> set[str]:
    waiting = {sessions.get(tx, task.requester_key).root_key for task in tasks.all_unfinished(tx)}
    return waiting | {run.root_key for run in runs.all_live(tx)}
