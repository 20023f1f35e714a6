"""A turn in this process, which owns all that the turn starts. Importing this is slow."""

import asyncio
import signal
from argparse import Namespace
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import uvloop

from bot.cli.actions import config_of
from bot.cli.agent.flags import new_run_id
from bot.cli.agent.remote import Json, NoAnswer
from bot.cli.signals import SIGNALS
from bot.config.config import Config
from bot.core.background import first_of
from bot.core.errors import Interrupted, UserError, WrongUsage
from bot.core.routes import decode_route
from bot.gateway.embedding import embedded
from bot.turns import course
from bot.turns.request import TurnRequest, fallback_id
from storage import sessions
from storage.database import exclusively
from storage.errors import StoreError
from storage.tables import Turn
from storage.transaction import Transaction

_GAVE_UP = "The gateway stopped answering, so the turn was cancelled."


def run_turn(
    arguments: Namespace, flags: Json, tell: Callable[[Json], None], no_answer: NoAnswer | None
) -> Json:
    config, request = config_of(arguments), TurnRequest(**flags)
    if request.cwd and any(
        it.resolve().is_relative_to(request.cwd) for it in (config.path, config.state_dir)
    ):
        raise WrongUsage(f"--cwd {request.cwd} holds the config or the state, which an agent must not reach.")
    meta: Json = {"transport": "embedded"} | ({"fallbackFrom": "gateway"} if no_answer else {})
    asked = request
    if no_answer and no_answer.was_asked:
        # A repeat must not cancel the run that it only asks about.
        may_be_repeat = bool(arguments.idempotency_key) and not no_answer.was_accepted
        request = _take_back(config, request, may_be_repeat, arguments.no_fallback)
    report: Json = uvloop.run(_until_signal(run_here(config, request, tell)))
    if "meta" not in report:
        return report
    if request.session_id != asked.session_id:
        session = report["meta"]["agentMeta"]
        meta |= {
            "fallbackReason": "gateway_timeout",
            "fallbackSessionId": session["sessionId"],
            "fallbackSessionKey": session["sessionKey"],
        }
    return report | {"meta": report["meta"] | meta}


def abort_in_store(arguments: Namespace, run_id: str) -> None:
    """For a turn whose gateway cannot be told."""
    config = config_of(arguments)
    with _taking_over(config, run_id) as tx:
        course.abort(tx, config, run_id, "The turn was interrupted.")


async def run_here(config: Config, request: TurnRequest, tell: Callable[[Json], None]) -> Json:
    async with embedded(config, discord_account=_accounts_needed(config, request)) as (_, desk):
        return await desk.run(request, tell)


def _accounts_needed(config: Config, request: TurnRequest) -> set[str]:
    needed = {config.default_account} if request.is_to_on_discord else set()
    if not request.deliver or request.delivery_channel != "discord":
        return needed
    if request.reply_account or request.reply_to or request.to:
        return needed | {request.reply_account or config.default_account}
    return set(config.accounts)  # the session's last route may be on any of them


async def _until_signal(work: Coroutine[Any, Any, Json]) -> Json:
    interrupted: asyncio.Queue[int] = asyncio.Queue()
    for number in SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, interrupted.put_nowait, number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)

    async def interruption() -> Json:
        raise Interrupted(await interrupted.get())

    return await first_of(work, interruption())


def _take_back(config: Config, request: TurnRequest, may_be_repeat: bool, no_fallback: bool) -> TurnRequest:
    """Makes sure that the gateway will not go on with the turn, and returns what to ask for instead."""
    with _taking_over(config, request.run_id) as tx:
        turn = course.last_attempt(tx, request.run_id)
        if turn and (may_be_repeat or turn.ended_at is not None or turn.id != request.run_id):
            return request  # its id is taken, so it is only reported on
        course.abort(tx, config, request.run_id, _GAVE_UP)
        has_acted = course.has_acted(tx, request.run_id)
        again = _afresh(tx, request, turn) if turn else request
    if no_fallback or has_acted:
        why = (
            "It had begun to act, so it is not run again." if has_acted else "--no-fallback forbids another."
        )
        raise UserError(f"The gateway stopped answering, and the run {request.run_id} was cancelled. {why}")
    return replace(again, run_id=fallback_id(request.run_id))


def _afresh(tx: Transaction, request: TurnRequest, turn: Turn) -> TurnRequest:
    if turn.delivery_route:  # a fresh session has no last route
        route = decode_route(turn.delivery_route)
        channel, target = route.address
        request = replace(
            request, reply_channel=channel, reply_to=target, reply_account=route.account or None
        )
    agent_id = sessions.get(tx, turn.session_key).agent_id
    return replace(request, agent=agent_id, session_key=None, session_id=f"gateway-fallback-{new_run_id()}")


@contextmanager
def _taking_over(config: Config, run_id: str) -> Iterator[Transaction]:
    try:
        with exclusively(config.store) as tx:
            yield tx
    except StoreError:
        raise UserError(
            f"The gateway is silent and the store cannot be written, so the run {run_id} could not be "
            "cancelled and may still take effect. Restart the gateway."
        ) from None
