"""Each takes one guard out of the bot's process, to show that the proof would notice."""

from discord.abc import Messageable

from bot.runtime import steps
from storage import runs
from storage.tables import Run


def no_nonce():
    send = Messageable.send
    # Without one, discord.py makes up a new one for each call.
    Messageable.send = lambda *args, **kwargs: send(*args, **kwargs | {"nonce": None})


def no_fence():
    runs.current = lambda tx, claimed: tx.get(Run, claimed.id)


def split_transaction():
    """What a tool did in the store is committed before its result is."""
    record_result = steps.record_result

    def in_a_transaction_of_its_own(tx, *args):
        tx.commit()
        tx.link.begin_writing()
        tx.link.driver.execute("SAVEPOINT write")
        return record_result(tx, *args)

    steps.record_result = in_a_transaction_of_its_own
