"""Shows a slow reply while it is written: one message, which the finished reply then takes over."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from uuid import uuid4

from bot.config.config import Config
from bot.core.channel import Content, Message
from bot.core.media import split_media
from bot.core.routes import Route, decode_route
from bot.core.sanitising import is_silent, sanitise
from bot.runtime.events import Event, RunEnded, RunStarted, TextArrived, TextEnded
from bot.runtime.services import Services
from bot.sessions import posts, speech
from storage import outbox, runs
from storage.runs import Fenced
from storage.tables import Run, Session
from storage.transaction import Transaction

FIRST_PAUSE = 0.7  # a reply that is complete by then is simply sent
TICK = 0.25

# The last word may yet turn out to be a secret, a tag or a wish for silence.
_OPEN_WORD = re.compile(r"[!-~]*")


@dataclass(slots=True)
class _Stream:
    run: Run
    session: Session
    route: Route
    pieces: list[str] = field(default_factory=list)
    timer: asyncio.TimerHandle | None = None
    shown: str = ""
    is_full: bool = False


class Streamer:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._streams: dict[str, _Stream] = {}

    def on_event(self, event: Event) -> None:
        match event:
            case TextArrived(run_id, piece) if (stream := self._streams.get(run_id)) and not stream.is_full:
                stream.pieces.append(piece)
                if not stream.timer:
                    pause = TICK if stream.shown else FIRST_PAUSE
                    stream.timer = asyncio.get_running_loop().call_later(pause, self._submit, stream)
            case RunStarted(run, session, route, streams=True) if route:
                self._streams[run.id] = _Stream(run, session, route)
            case TextEnded(run_id) | RunEnded(run_id) if stream := self._streams.pop(run_id, None):
                stream.is_full = True
                if stream.timer:
                    stream.timer.cancel()
                if isinstance(event, TextEnded):
                    self._streams[run_id] = _Stream(stream.run, stream.session, stream.route)

    def _submit(self, stream: _Stream) -> None:
        stream.timer = None
        self._services.pacer.submit(stream.route.place, stream.run.id, partial(self._show, stream))

    async def _show(self, stream: _Stream) -> bool:
        services = self._services
        if stream.is_full:
            return False
        text, is_full = _preview(services.config, stream.route, "".join(stream.pieces))
        if not text or text == stream.shown:
            return False
        with suppress(Fenced):
            # Submitted before the reply can be, so the reply always finds its draft.
            if message_id := await services.store.write(
                _draft, stream.run, stream.session, stream.route, text
            ):
                message = Message(stream.route, Content(text))
                await services.channels[stream.route.sender].edit(message_id, message)
        stream.shown, stream.is_full = text, stream.is_full or is_full
        return True


def _preview(config: Config, route: Route, written: str) -> tuple[str, bool]:
    """What is safe to show, and whether it fills a message."""
    open_word = _OPEN_WORD.match(written[::-1])
    assert open_word
    text, _ = split_media(sanitise(written[: len(written) - open_word.end()], config.redact))
    if is_silent(text) or not (parts := posts.split(config, route, text.removesuffix("MEDIA:"))):
        return "", False
    return parts[0], len(parts) > 1


def _draft(tx: Transaction, claimed: Run, session: Session, route: Route, text: str) -> str | None:
    """Posts the run's draft or, if that has been done, returns the id of the message to edit."""
    run = runs.current(tx, claimed)
    if draft := outbox.open_draft(tx, run.draft):
        return draft.message_id if decode_route(draft.route) == route else None
    if (stage := speech.stage_of(tx, session, run)) and stage.route == route:
        runs.note(tx, run, draft=(key := f"{run.id}:{uuid4().hex[:8]}"))
        posts.put(tx, run, key, route, Content(text), "passing", source=run.id)
    return None
