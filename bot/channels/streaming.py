"""Shows a slow reply while it is written: one message, which the finished reply then takes over."""

import asyncio
import re
import string
from dataclasses import dataclass, field
from functools import partial
from uuid import uuid4

from bot.config.config import Config
from bot.core.channel import Content, Message, MessageRefused
from bot.core.markdown import with_marks_closed
from bot.core.media import split_media, without_open_media_line
from bot.core.routes import Route, decode_route
from bot.core.sanitising import may_be_silent, sanitise, without_thinking
from bot.runtime.pacing import Rank
from bot.runtime.progress import ProgressUpdate, RunEnded, RunStarted, TextArrived, TextEnded, TextShown
from bot.runtime.services import Services
from bot.sessions import posts, speech
from bot.sessions.choices import models_of
from storage import outbox, runs
from storage.tables import Post, Run, Session
from storage.transaction import Transaction

FIRST_PAUSE = 0.7  # a reply that is complete by then is simply sent
TICK = 0.25

# The last word may yet turn out to be a secret, a tag or a wish for silence.
_OPEN_WORD = string.ascii_letters + string.digits + string.punctuation.replace(">", "")
_OPEN_DIRECTIVE = re.compile(r"\[\[[^\[\]\n]{0,300}\Z")
_END_OF_THINKING = "</think>"


@dataclass(slots=True)
class _Stream:
    run: Run
    session: Session
    route: Route
    pieces: list[str] = field(default_factory=list)
    timer: asyncio.TimerHandle | None = None
    shown: str = ""
    is_over: bool = False  # its text has ended or fills the message, or the message is gone


class Streamer:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._streams: dict[str, _Stream] = {}
        self._think_untagged: set[str] = set()  # models whose template opens the thinking for them

    def on_progress(self, update: ProgressUpdate) -> None:
        match update:
            case TextArrived(run_id, piece) if stream := self._streams.get(run_id):
                stream.pieces.append(piece)
                self._show_soon(stream)
            case RunStarted(run, session, route, streams):
                self._end(run.id)
                if route and streams:
                    self._streams[run.id] = _Stream(run, session, route)
            case TextEnded(run_id) if ended := self._end(run_id):
                self._note_habit(ended)
                self._streams[run_id] = _Stream(ended.run, ended.session, ended.route)
            case RunEnded(run_id):
                self._end(run_id)

    def _end(self, run_id: str) -> _Stream | None:
        if stream := self._streams.pop(run_id, None):
            stream.is_over = True
            if stream.timer:
                stream.timer.cancel()
        return stream

    def _note_habit(self, ended: _Stream) -> None:
        written = "".join(ended.pieces)
        before, closing, _ = written.partition(_END_OF_THINKING)
        if closing and "<think>" not in before and without_thinking(written) != written.strip():
            self._think_untagged.add(self._model_of(ended))
        elif before and self._think_untagged:
            self._think_untagged.discard(self._model_of(ended))

    def _model_of(self, stream: _Stream) -> str:
        return models_of(self._services.config, stream.session)[0]

    def _show_soon(self, stream: _Stream) -> None:
        def submit() -> None:
            stream.timer = None
            self._services.pacer.submit(
                stream.route.place, Rank.DRAFT, stream.run.id, partial(self._show, stream)
            )

        if not stream.timer and not stream.is_over:
            stream.timer = asyncio.get_running_loop().call_later(
                TICK if stream.shown else FIRST_PAUSE, submit
            )

    async def _show(self, stream: _Stream) -> bool:
        services, route = self._services, stream.route
        if stream.is_over:
            return False
        written = "".join(stream.pieces)
        if self._model_of(stream) in self._think_untagged and _END_OF_THINKING not in written:
            return False
        text, is_full = preview(services.config, route, written)
        if not text or text == stream.shown:
            return False
        # Submitted before the reply can be, so the reply always finds its draft.
        draft, is_new = await services.store.write(_draft, services.config, stream, text)
        if is_new:
            is_there = True
        elif draft and draft.settled_at is None:
            self._show_soon(stream)
            return False
        elif draft and draft.message_id:
            try:
                is_there = await services.channels[route.sender].edit(
                    draft.message_id, Message(route, Content(text))
                )
            except MessageRefused:  # so would every later edit be; the finished reply tells of it
                is_there = False
        else:
            is_there = False
        if is_there and not stream.is_over:
            services.report_progress(TextShown(stream.run.id))
        stream.shown, stream.is_over = text, stream.is_over or is_full or not is_there
        return True


def preview(config: Config, route: Route, written: str) -> tuple[str, bool]:
    """What is safe to show, and whether it fills a message."""
    settled = config.redact.without_begun(config.redact.known(written).rstrip(_OPEN_WORD))
    settled = _OPEN_DIRECTIVE.sub("", settled)
    text, _ = split_media(without_open_media_line(sanitise(settled, config.redact, partial=True)))
    if may_be_silent(text) or not (parts := posts.split(config, route, with_marks_closed(text))):
        return "", False
    return parts[0], len(parts) > 1


def _draft(tx: Transaction, config: Config, stream: _Stream, text: str) -> tuple[Post | None, bool]:
    """The run's draft, if it is still heard there, and whether it has just been made of this text."""
    run, route = runs.current(tx, stream.run), stream.route
    if speech.heard_at(tx, stream.session, run) != route:
        return None, False
    if (draft := outbox.open_draft(tx, run.draft)) and decode_route(draft.route) == route:
        return draft, False
    outbox.withdraw(tx, run.draft)
    runs.note(tx, run, draft=(key := f"{run.id}:{uuid4().hex[:8]}"))
    content = Content(text, reply_to=posts.replied_to(config, run, route))
    posts.put(tx, run, key, route, content, "passing", source=run.id)
    return outbox.find(tx, key), True
