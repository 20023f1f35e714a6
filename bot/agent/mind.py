"""Gets a model's next reply, keeping the history within its context window."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from loguru import logger

from bot.agent import compaction
from bot.agent.loop import Journal
from bot.agent.requests import Prompt, build_request, fitted, size_of
from bot.config.config import Config
from bot.core.entries import Input
from bot.core.sanitising import sanitise
from bot.models.catalogue import Model
from bot.models.client import Answer, Models
from bot.models.interface import ContextOverflow, ModelError, OnText, Request

OVERFLOW_RETRIES = 3
_SMALLEST_ROOM = 200


@dataclass(slots=True)
class Mind:
    config: Config
    models: Models
    journal: Journal
    agent_id: str
    refs: Sequence[str]  # the model, then its fallbacks
    _known_room: int = 1 << 30  # what a provider's refusals have shown that there is at most

    async def reply(
        self, prompt: Prompt, silence_seconds: float, on_text: OnText, on_retry: Callable[[], None]
    ) -> Answer:
        def build(model: Model) -> Request:
            # A fallback's window may be smaller, and some servers cut a long prompt without a word.
            if (own_room := self._room(prompt, model)) < room and self._size(own_room) > own_room:
                self._known_room = own_room
                raise ContextOverflow(f"This is too long for {model.ref}. Start afresh with /new.")
            return build_request(prompt, self.journal.history.with_summary(), model, own_room)

        overflows = 0
        while True:
            room = self._room(prompt, self.models.model(self.refs[0]))
            if self._size(room) > room:
                await self._make_room(room)
            try:
                answer = await self.models.ask(
                    self.refs,
                    build,
                    agent_id=self.agent_id,
                    silence_seconds=silence_seconds,
                    on_text=on_text,
                    on_retry=on_retry,
                )
            except ContextOverflow:
                if (overflows := overflows + 1) > OVERFLOW_RETRIES:
                    raise
            else:
                await self._mention_cut(self._room(prompt, self.models.model(answer.reply.model)))
                return answer
            if self._known_room >= room:
                self._known_room = max(min(room, self._size(room)) * 2 // 3, _SMALLEST_ROOM)
            await self.journal.allow_call()

    async def summarise(self, count: int) -> None:
        history, summariser = self.journal.history, self.config.agents.defaults.compaction.model
        await self.journal.allow_call()
        answer = await self.models.ask(
            [summariser] if summariser else self.refs,
            lambda model: compaction.summary_request(
                history.summary, history.entries[:count], model, self._known_room
            ),
            agent_id=self.agent_id,
        )
        if not (summary := sanitise(answer.reply.text, self.config.redact)):
            raise ModelError("The model wrote an empty summary. Try again.")
        await self.journal.summarise(count, summary, answer)

    async def _make_room(self, room: int) -> None:
        history = self.journal.history
        if not (count := compaction.count_old(history.entries, room)):
            return
        try:
            await self.summarise(count)
        except ModelError as error:
            logger.warning("Cutting a history, because its summary failed: {}", error)
            await self.journal.summarise(count, compaction.without_summary(history.summary, room), None)

    async def _mention_cut(self, room: int) -> None:
        unanswered = takewhile(lambda entry: isinstance(entry, Input), reversed(self.journal.history.entries))
        if any(len(fitted(entry, room).text) < len(entry.text) for entry in unanswered):
            await self.journal.note_input_cut()

    def _room(self, prompt: Prompt, model: Model) -> int:
        return min(prompt.room(model), self._known_room)

    def _size(self, room: int) -> int:
        return sum(size_of(entry, room) for entry in self.journal.history.with_summary())
