"""Putting text into the outbox, in the transaction that caused it."""

from collections.abc import Sequence
from typing import cast
from uuid import uuid4

from bot.config.config import Config
from bot.core.channel import Action, Button, Message
from bot.core.routes import decode_route
from bot.core.splitting import split_message
from storage import outbox
from storage.tables import Origin, Post
from storage.transaction import Transaction


def post(
    tx: Transaction,
    config: Config,
    origin: Origin,
    text: str,
    *,
    once: str = "",
    source: str = "",
    route: str = "",
    buttons: Sequence[Button] = (),
) -> None:
    """Of all posts with the same `once`, only the first is made. `route` overrides the origin's."""
    if once and outbox.has(tx, f"{once}:0"):
        return
    key, route = once or uuid4().hex, route or origin.route
    place, limits = decode_route(route).place, config.channels.discord
    parts = split_message(
        config.redact(text), limit=limits.text_chunk_limit, max_lines=limits.max_lines_per_message
    )
    for number, part in enumerate(parts):
        pressable = [list(button) for button in buttons] if buttons and number == len(parts) - 1 else None
        outbox.put(tx, outbox.Draft(f"{key}:{number}", source, origin.owner, route, place, part, pressable))


def message_of(stored: Post) -> Message:
    buttons = [
        Button(label, cast("Action", action), subject) for label, action, subject in stored.buttons or ()
    ]
    return Message(decode_route(stored.route), stored.text, buttons, stored.nonce)
