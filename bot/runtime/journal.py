"""A run's journal in the store, with the history kept in step with it."""

import asyncio
from dataclasses import replace
from pathlib import PurePath

from loguru import logger

from bot.agent.budget import Estimate
from bot.agent.history import History
from bot.agent.loop import StepPlan
from bot.agent.outcome import Continue, EndAttempt, Finished, StepOutcome
from bot.core.routes import Route
from bot.core.sanitising import sanitise
from bot.host.disk import require_room_to_save
from bot.models.client import Answer
from bot.runtime import steps
from bot.runtime.progress import RunStarted
from bot.runtime.services import Services
from bot.sessions import exposure, folders
from bot.sessions.audience import of_conversation
from bot.sessions.message_text import saved_input_name
from bot.sessions.reach import real
from bot.sessions.saved_files import home_in
from storage import saved_files
from storage.tables import Run, Session


class StoredJournal:
    def __init__(self, services: Services, run: Run, session: Session, history: History) -> None:
        self.run = run
        self.session = session
        self.history = history
        self.steps = run.steps
        self.hands_over = run.hands_over
        self.exposure = exposure.of(session)  # as the step in hand began
        self.speaks_by_tool = False
        self.heard_at: Route | None = None
        self._services = services
        self._write = services.store.write

    def speak_at(self, route: Route | None) -> None:
        """Where a run is heard can change with what it reads, and with its session's thread."""
        if route != self.heard_at:
            self.heard_at = route
            self._services.report_progress(RunStarted(self.run, self.session, route, self._streams_at(route)))

    async def begin_step(self, note: str, plan: StepPlan) -> StepOutcome:
        self._services.shutdown.raise_if_begun()
        step = await self._write(steps.begin, self._services.config, self.run, self.session, note, plan)
        self.history.entries += step.entries
        self.steps += 1
        self.hands_over = step.hands_over
        self.exposure = step.exposure
        if isinstance(step.outcome, Continue | Finished):
            self.speak_at(step.heard_at)
        return step.outcome

    async def record(self, answer: Answer) -> StepOutcome:
        config, reply = self._services.config, answer.reply
        calls = tuple(replace(call, arguments=config.redact.known(call.arguments)) for call in reply.calls)
        answer = answer.with_reply(replace(reply, text=config.redact.known(reply.text), calls=calls))
        text = sanitise(reply.text, config.redact)
        step = await self._write(
            steps.record_reply, config, self.run, self.session, answer, text, self.speaks_by_tool
        )
        self.history.entries += step.entries
        return step.outcome

    async def admit_call(self, estimate: Estimate) -> None:
        self._services.shutdown.raise_if_begun()
        config = self._services.config
        if obstacle := await self._write(steps.admit_call, config, self.run, self.session, estimate):
            raise EndAttempt(obstacle)

    async def charge(self, answer: Answer) -> None:
        await self._write(steps.charge, self._services.config, self.run, self.session, answer)

    async def record_unbilled_call(self, ref: str, failure: str, seconds: float) -> None:
        await self._write(steps.record_unbilled_call, self.run, ref, failure, seconds)

    async def record_refusal(self, ref: str) -> None:
        self.history.entries.append(await self._write(steps.record_refusal, self.run, self.session, ref))

    async def save_input(self, text: str) -> str | None:
        session = self.session
        audience = of_conversation(self._services.config, session.agent_id, session.root_key)
        folder, home = (
            real(audience.folder),
            home_in(audience, session.agent_id, session.root_key, self.run.route),
        )
        name = PurePath(saved_input_name(text))
        await self._write(saved_files.add, home, str(name), source=self.run.tree_id, record_id=session.id)
        try:
            require_room_to_save(self._services.config, folder, len(data := text.encode()))
            await asyncio.to_thread(folders.add_file, folder, name, data)
        except OSError as error:
            logger.warning("Could not save a long message in {}: {}", folder, error)
            return None
        if not await self._write(steps.keep_saved_input, self.run, home, str(name)):
            raise EndAttempt(steps.RELOAD)
        return str(folder / name)

    async def note_input_cut(self) -> None:
        await self._write(steps.note_input_cut, self._services.config, self.run)

    async def replace_history(self, shorter: History, *, is_cut: bool) -> None:
        await self._write(
            steps.record_summary, self._services.config, self.run, self.session, shorter, is_cut
        )
        self.history = shorter

    def _streams_at(self, route: Route | None) -> bool:
        if not route or route.is_local or self.speaks_by_tool:
            return False
        return self._services.config.account(route.account).streaming.mode != "off"
