"""`threadwright sessions compact`: a script's turn whose one run writes a summary."""

import asyncio
import signal
import sys
from contextlib import redirect_stdout
from uuid import uuid4

from bot.agent.requests import size_of
from bot.cli.signals import interrupt
from bot.config.config import Config
from bot.core.errors import UserError
from bot.core.routes import LOCAL_ASKER, SCRIPT, Route
from bot.sessions import history
from bot.turns import course
from storage import owners, runs, sessions, trees, turns
from storage.database import exclusively, is_alive, snapshots
from storage.tables import Origin
from storage.transaction import Transaction

POLL_SECONDS = 0.05
GRACE_SECONDS = 10  # for the gateway to report its own timeout

_UNLIMITED = 2**31


def summarise(config: Config, key: str) -> tuple[int, int]:
    """Returns the history's tokens before and after, or zeros if all of it was summarised already."""
    if is_alive(config.store, owners.GATEWAY):
        return _through_gateway(config, key)
    with redirect_stdout(sys.stderr):  # a plugin may print
        return asyncio.run(_embedded(config, key))


def _through_gateway(config: Config, key: str) -> tuple[int, int]:
    turn_id, earlier_handler = str(uuid4()), signal.signal(signal.SIGTERM, interrupt)
    try:
        with exclusively(config.store) as tx:
            before = _begin(tx, key, turn_id, owners.GATEWAY)
        if not before:
            return 0, 0
        with snapshots(config.store, POLL_SECONDS) as reads:
            for tx in reads:
                if (after := _size_once_done(tx, turn_id)) is not None:
                    return before, after
                is_overdue = tx.now > (turns.get(tx, turn_id).due_at or 0) + GRACE_SECONDS
                if is_overdue or not tx.link.is_alive(owners.GATEWAY):
                    break
        raise UserError("The gateway stopped before the summary was written. Try again.")
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)
        with exclusively(config.store) as tx:
            course.abort(tx, config, turn_id, "The command has ended.")


async def _embedded(config: Config, key: str) -> tuple[int, int]:
    from bot.gateway.embedding import embedded

    turn_id = str(uuid4())
    async with embedded(config) as (services, _):
        if not (before := await services.store.write(_begin, key, turn_id, services.owner)):
            return 0, 0
        while True:
            if (after := await services.store.read(_size_once_done, turn_id)) is not None:
                return before, after
            await asyncio.sleep(POLL_SECONDS)


def _begin(tx: Transaction, key: str, turn_id: str, owner: str) -> int:
    """Returns the history's size, or 0 without beginning anything."""
    session = sessions.get(tx, key)
    if runs.live(tx, key):
        raise UserError("That session has a reply in hand. Try again when it is done.")
    if not history.load(tx, session).entries:
        return 0
    route = Route.direct(SCRIPT, "", turn_id)
    origin = Origin(tree_id=turn_id, asker=LOCAL_ASKER, route=route.encode(), owner=owner)
    trees.plant(tx, turn_id)
    turns.create(
        tx,
        origin,
        session_key=key,
        model=None,
        thinking=None,
        output_schema="",
        waits_for_all=False,
        delivery_route="",
        delivery_refusal="",
        due_at=tx.now + course.DEFAULT_TIMEOUT_SECONDS,
    )
    runs.enqueue(tx, session, origin, purpose="compact")
    return _size(tx, key)


def _size_once_done(tx: Transaction, turn_id: str) -> int | None:
    turn = turns.get(tx, turn_id)
    if turn.ended_at is None:
        return None
    if any(run.state == "succeeded" for run in runs.of_tree(tx, turn_id)):
        return _size(tx, turn.session_key)
    reason = "The model took too long." if turn.outcome == "timeout" else " ".join(turn.error.split())
    raise UserError(f"No summary was written. {reason}")


def _size(tx: Transaction, key: str) -> int:
    return sum(size_of(it, _UNLIMITED) for it in history.load(tx, sessions.get(tx, key)).for_model())
