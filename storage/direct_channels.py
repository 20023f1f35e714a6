"""The DMs in which somebody has been heard."""

from storage.tables import DirectChannel
from storage.transaction import Transaction, rows_of

_ALL = rows_of(DirectChannel)


def remember(tx: Transaction, place: str, route: str) -> None:
    if not tx.find(DirectChannel, place):
        tx.insert(DirectChannel, {"place": place, "route": route})


def routes(tx: Transaction) -> list[str]:
    return [channel.route for channel in tx.all(_ALL)]
