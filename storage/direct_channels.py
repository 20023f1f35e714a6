"""The DMs that catching up looks into. Discord does not list them for a bot."""

from collections.abc import Iterable

from storage import facts
from storage.tables import DirectChannel
from storage.transaction import Transaction, rows_of

_ALL = rows_of(DirectChannel)


def remember(tx: Transaction, place: str, route: str) -> None:
    if not tx.find(DirectChannel, place):
        tx.insert(DirectChannel, {"place": place, "route": route})


def routes(tx: Transaction) -> list[str]:
    return [channel.route for channel in tx.all(_ALL)]


def of_people(tx: Transaction, account: str, user_ids: Iterable[str]) -> dict[str, str | None]:
    """Return the id of the DM with each person, or None if it has not been looked up yet."""
    return {user_id: facts.recall(tx, _fact(account, user_id)) for user_id in user_ids}


def note_person(tx: Transaction, account: str, user_id: str, channel_id: str) -> None:
    facts.remember(tx, _fact(account, user_id), channel_id)


def _fact(account: str, user_id: str) -> str:
    return f"discord dm of {account} with {user_id}"
