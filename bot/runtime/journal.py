"""A run's journal in the store, with the history kept in step with it."""

from dataclasses import replace

from bot.agent.history import History
from bot.core.routes import Route
from bot.core.sanitising import is_silent, sanitise
from bot.models.client import Answer
from bot.runtime import steps
from bot.runtime.events import RunStarted
from bot.runtime.services import Services
from storage.tables import Run, Session

_CUT_SHORT = "\n-# Cut off at the model's output limit."


class StoredJournal:
    def __init__(self, services: Services, run: Run, session: Session, history: History) -> None:
        self.run = run
        self.session = session
        self.history = history
        self.steps = run.steps
        self.hands_over = run.hands_over
        self.speaks_by_tool = False
        self.heard_at: Route | None = None
        self._services = services
        self._write = services.store.write

    def speak_at(self, route: Route | None) -> None:
        """Where a run is heard can change with what it reads, and with its session's thread."""
        if route != self.heard_at:
            self.heard_at = route
            self._services.emit(RunStarted(self.run, self.session, route, self._streams_at(route)))

    async def begin_step(self, warning: str) -> bool:
        step = await self._write(steps.begin, self._services.config, self.run, self.session, warning)
        self.history.entries += step.entries
        self.steps += 1
        self.hands_over = step.hands_over
        if step.limit:
            raise step.limit
        self.speak_at(step.heard_at)
        return step.goes_on

    async def record(self, answer: Answer) -> bool:
        config, reply = self._services.config, answer.reply
        calls = tuple(replace(call, arguments=config.redact.known(call.arguments)) for call in reply.calls)
        answer = replace(answer, reply=replace(reply, text=config.redact.known(reply.text), calls=calls))
        text = sanitise(reply.text, config.redact)
        if text and reply.cut_short and not is_silent(text):
            text += _CUT_SHORT
        step = await self._write(
            steps.record_reply, config, self.run, self.session, answer, text, self.speaks_by_tool
        )
        self.history.entries += step.entries
        return step.goes_on

    async def allow_call(self) -> None:
        await self._write(steps.allow_call, self._services.config, self.run, self.session)

    async def note_input_cut(self) -> None:
        await self._write(steps.note_input_cut, self._services.config, self.run)

    async def summarise(self, count: int, summary: str, answer: Answer | None) -> None:
        kept_from = self.history.start + count
        await self._write(
            steps.record_summary, self._services.config, self.run, self.session, summary, kept_from, answer
        )
        self.history.summarise(count, summary)

    def _streams_at(self, route: Route | None) -> bool:
        if not route or route.is_local or self.speaks_by_tool:
            return False
        return self._services.config.account(route.account).streaming.mode != "off"
