"""What the bot says by itself about messages that reach no model."""

from collections.abc import Sequence

from bot.config.config import Config
from bot.runtime.inbox import Approach
from bot.sessions import posts
from storage import direct_channels, outbox, pairings, trees
from storage.transaction import Transaction


def offer_pairing(tx: Transaction, config: Config, owner: str, stranger: Approach) -> None:
    route = stranger.route
    if code := pairings.request(tx, route.account, stranger.user_id, stranger.user_name):
        direct_channels.remember(tx, route.place, route.encode())
        text = (
            "I do not know you yet. Ask my owner to run this within an hour, then write to me again:\n"
            f"```\nthreadwright pairing approve {code}\n```"
        )
        posts.post(tx, config, stranger.origin(owner), text, kind="passing")


def tell_missed(tx: Transaction, config: Config, owner: str, missed: Sequence[Approach]) -> None:
    """They count as accepted from now on, so they are neither told of again nor answered later."""
    if untold := [it for it in missed if trees.plant(tx, it.origin(owner).tree_id)]:
        what = "a message" if len(untold) == 1 else f"{len(untold)} messages"
        text = f"I was offline and missed {what} here. Please send again what you still need."
        posts.post(tx, config, untold[-1].origin(owner), text, kind="passing")


def tell_unread(tx: Transaction, config: Config, owner: str, gap: Approach, *, was_asked: bool) -> None:
    """A busy channel in which nobody has ever talked to the bot is left in peace."""
    origin = gap.origin(owner)
    if (was_asked or outbox.last_sent_id(tx, gap.route.place)) and trees.plant(tx, origin.tree_id):
        text = "I was offline, and too much was said here to read it all. Ask again if you get no answer."
        posts.post(tx, config, origin, text, kind="passing")
