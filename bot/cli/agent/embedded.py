"""A turn in this process, which owns all that the turn starts. Importing this is slow."""

import asyncio
import signal
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import uvloop

from bot.cli.agent.flags import new_run_id
from bot.cli.agent.remote import NoAnswer
from bot.config.config import Config
from bot.config.loading import load_config
from bot.core.background import first_of
from bot.core.errors import Interrupted, UserError, WrongUsage
from bot.gateway.embedding import embedded
from bot.gateway.logs import start_logging
from bot.turns import course
from bot.turns.request import TurnRequest, fallback_id
from storage import sessions, trees, turns
from storage.database import exclusively
from storage.errors import StoreError
from storage.transaction import Transaction

Json = dict[str, Any]

_GAVE_UP = "The gateway stopped answering, so the turn was cancelled."


def run_turn(
    arguments: Namespace, flags: Json, tell: Callable[[Json], None], no_answer: NoAnswer | None
) -> Json:
    config, request = _config(arguments), TurnRequest(**flags)
    if request.cwd and any(
        it.resolve().is_relative_to(request.cwd) for it in (config.path, config.state_dir)
    ):
        raise WrongUsage(f"--cwd {request.cwd} holds the config or the state, which an agent must not reach.")
    meta: Json = {"transport": "embedded"} | ({"fallbackFrom": "gateway"} if no_answer else {})
    if no_answer and no_answer.was_asked and (afresh := _take_back(config, request, arguments.no_fallback)):
        request, meta["fallbackReason"] = afresh, "gateway_timeout"
    report: Json = uvloop.run(_run(config, request, tell))
    if "fallbackReason" in meta:
        session = report["meta"]["agentMeta"]
        meta |= {"fallbackSessionId": session["sessionId"], "fallbackSessionKey": session["sessionKey"]}
    return report | {"meta": report["meta"] | meta} if "meta" in report else report


def abort_in_store(arguments: Namespace, run_id: str) -> None:
    """For a turn whose gateway cannot be told."""
    config = _config(arguments)
    with exclusively(config.state_dir) as tx:
        _cancel(tx, config, run_id, "The turn was interrupted.")


async def _run(config: Config, request: TurnRequest, tell: Callable[[Json], None]) -> Json:
    interrupted: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, interrupted.put_nowait, number)
    account = request.reply_account or config.default_account
    async with embedded(config, discord_account=account if request.deliver or request.to else None) as (
        _,
        desk,
    ):
        return await first_of(desk.run(request, tell), _until_signal(interrupted))


async def _until_signal(interrupted: asyncio.Queue[int]) -> Json:
    raise Interrupted(await interrupted.get())


def _take_back(config: Config, request: TurnRequest, no_fallback: bool) -> TurnRequest | None:
    """Makes sure that the gateway will not go on with the turn. Returns a new one, if the old was begun."""
    try:
        with exclusively(config.state_dir) as tx:
            turn = turns.find(tx, request.run_id)
            if turn.ended_at is not None if turn else not no_fallback:
                return None  # we find its result, or take the run id ourselves
            _cancel(tx, config, request.run_id, _GAVE_UP)
            has_acted = course.has_acted(tx, request.run_id)
            agent_id = sessions.get(tx, turn.session_key).agent_id if turn else None
    except StoreError:
        raise UserError(
            f"The gateway is silent and holds the store, so the run {request.run_id} could not be "
            "cancelled and may still take effect. Restart the gateway."
        ) from None
    if no_fallback or has_acted:
        why = (
            "It had begun to act, so it is not run again." if has_acted else "--no-fallback forbids another."
        )
        raise UserError(f"The gateway stopped answering, and the run {request.run_id} was cancelled. {why}")
    key = f"gateway-fallback-{new_run_id()}"
    return replace(request, run_id=fallback_id(request.run_id), agent=agent_id, session_key=key)


def _cancel(tx: Transaction, config: Config, run_id: str, reason: str) -> None:
    course.abort(tx, config, run_id, reason)
    trees.plant(tx, run_id)  # in case the request is still in the gateway's socket


def _config(arguments: Namespace) -> Config:
    config = load_config(getattr(arguments, "config", None))
    start_logging("error", config.redact)
    return config
