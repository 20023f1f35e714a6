"""One prompt to a coding agent, and all that it says and asks until it stops."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from uuid import uuid4

import orjson
from acp import schema

from bot.agent import faults
from bot.core.background import first_of
from bot.core.entries import Reply, ToolCall
from bot.core.errors import Refused, UserError
from bot.core.markdown import shorten
from bot.core.questions import Question
from bot.models.images import Image
from bot.models.interface import Answer, Response
from bot.runtime.acp import permissions, records
from bot.runtime.acp.calls import OpenCalls
from bot.runtime.acp.link import Declined, Link
from bot.runtime.acp.pool import Pool
from bot.runtime.journal import StoredJournal
from bot.runtime.progress import TextArrived, TextEnded, ToolsInUse
from bot.runtime.services import Services
from bot.sessions import mailbox
from bot.sessions.approvals import deciding
from bot.sessions.choices import models_of
from storage.runs import Fenced

CANCELS = 15  # a second apart: one that comes as the agent is just starting can go unnoticed
LONGEST_REPLY = 1_000_000
MOST_OPEN_QUESTIONS = 16

_TOO_LONG = f"(The reply is cut here, after {LONGEST_REPLY:,} characters.)"


class Exchange:
    def __init__(self, services: Services, journal: StoredJournal, link: Link) -> None:
        self._services, self._journal, self._link = services, journal, link
        self._run, self._session, self._store = journal.run, journal.session, services.store
        self._pool = services.holdings.shared(Pool)
        self._model = models_of(services.config, journal.session)[0]
        self._news: asyncio.Queue[object] = asyncio.Queue()
        self._words = ""
        self._calls = OpenCalls()
        self._usd: float | None = None
        self._refusals: dict[str, None] = {}  # those that no person made, which the agent cannot explain
        self._questions = asyncio.Semaphore(MOST_OPEN_QUESTIONS)
        self._is_steered = False

    async def answer(self, text: str, images: Sequence[Image]) -> Answer:
        """Returns the agent's reply. If there is none, what the prompt has cost so far is charged."""
        began = time.monotonic()
        try:
            answer = await self._answer(text, images)
        except UserError:
            nothing, seconds = Response(Reply("", model=self._model)), time.monotonic() - began
            if self._usd:
                await self._journal.charge(Answer(nothing, self._usd, seconds=seconds, failure="failed"))
            else:
                await self._journal.record_unbilled_call(self._model, "failed", seconds)
            raise
        return replace(answer, seconds=time.monotonic() - began)

    async def _answer(self, text: str, images: Sequence[Image]) -> Answer:
        write = self._store.write
        await write(records.begin_prompt, self._run, self._session, self._link.session_id, self._model)
        try:
            stop = await first_of(self._prompt(text, images), self._take_news(), self._cancel_if_steered())
        finally:
            self._services.report_progress(TextEnded(self._run.id))
            self._services.report_progress(ToolsInUse(self._run, ()))
        await write(records.end_prompt, self._run, self._usd is not None)
        words = "\n\n".join(filter(None, (self._words, *self._refusals)))
        if stop == "refusal" or (stop == "cancelled" and not self._is_steered):
            what = "refused to go on" if stop == "refusal" else "broke off"
            said = shorten(self._services.config.redact(words), 600)
            raise UserError(f"The coding agent {self._link.harness.name} {what}. {said}".strip())
        cut_short = stop.startswith("max_")
        response = Response(Reply(self._words, model=self._model, cut_short=cut_short))
        begun = faults.cut_text(reversed(self._journal.history.entries))
        reply = faults.checked(self._services.config, response, begun, ())
        if self._is_steered and not reply.has_fault("cut_text"):  # it was interrupted
            reply = replace(reply, fault=None)
        if not reply.has_fault("cut_text"):
            too_long = [_TOO_LONG] if len(self._words) >= LONGEST_REPLY else []
            reply = replace(reply, text="\n\n".join(filter(None, (reply.text, *too_long, *self._refusals))))
        return Answer(Response(reply), self._usd)

    def hear(self, update: object) -> None:
        self._news.put_nowait(update)

    async def catch_up(self) -> None:
        await self._news.join()

    async def allows(self, call: schema.ToolCallUpdate) -> bool | None:
        try:
            await self._store.read(records.require_rights, self._services.config, self._run, self._session)
        except Refused as error:
            self._note_refusal(error)
            return False
        if (mode := self._services.config.acp.permissions) != "ask":
            return mode == "allow"
        await self._news.join()  # its words come first, and its request may add to a call that it announced
        with suppress(Fenced):
            async with self._questions:
                if await self._is_approved(self._calls.merged(call)):
                    return True
            self._is_steered |= await self._store.read(mailbox.is_steered, self._session, self._run)
            return None if self._is_steered else False
        return None

    async def _is_approved(self, call: schema.ToolCallUpdate) -> bool:
        question = await asyncio.to_thread(permissions.question_about, call, self._link.folder)
        call_id = uuid4().hex

        async def verdict() -> deciding.Verdict:
            return await self._store.write(deciding.verdict, self._run, self._session, call_id, question)

        with suppress(UserError):  # it was denied, or has lapsed
            if await verdict() == "unasked":
                await self._ask(call_id, question)
            return await verdict() == "allowed"
        return False

    async def _ask(self, call_id: str, question: Question) -> None:
        try:
            await self._store.write(records.ask, self._services.config, self._run, call_id, question)
            await self._pool.until(self._store, lambda tx: records.is_answered(tx, self._run, call_id))
        except UserError as error:
            self._note_refusal(error)
        except asyncio.CancelledError:  # the agent has taken its request back
            with suppress(Fenced):
                await self._store.write(records.withdraw, self._run, call_id)
            raise

    def _note_refusal(self, why: UserError) -> None:
        self._refusals[f"(A request was denied. {why})"] = None

    async def _prompt(self, text: str, images: Sequence[Image]) -> str:
        try:
            stop = await self._link.prompt(text, images, self)
        except Declined:
            if not self._is_steered:
                raise
            stop = "cancelled"  # some agents call that an error
        await self._news.join()
        return stop

    async def _cancel_if_steered(self) -> str:
        await self._pool.until(self._store, lambda tx: mailbox.is_steered(tx, self._session, self._run))
        self._is_steered = True
        for _ in range(CANCELS):
            await self._link.cancel()
            await asyncio.sleep(1)
        raise UserError(f"The coding agent {self._link.harness.name} did not stop for new instructions.")

    async def _take_news(self) -> str:
        while True:
            match update := await self._news.get():
                case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                    self._add_words(text[: LONGEST_REPLY - len(self._words)])
                case schema.ToolCallStart() | schema.ToolCallProgress():
                    await self._follow_call(update)
                case schema.UsageUpdate(cost=schema.Cost(currency="USD", amount=total)) if total >= 0:
                    counted = self._link.usd if total >= self._link.usd else 0  # a new process may start at 0
                    self._usd, self._link.usd = (self._usd or 0) + total - counted, total
            self._news.task_done()

    def _add_words(self, piece: str) -> None:
        self._words += piece
        if piece and self._journal.heard_at:
            self._services.report_progress(TextArrived(self._run.id, piece))

    async def _follow_call(self, update: schema.ToolCallStart | schema.ToolCallProgress) -> None:
        call = self._calls.follow(update)
        self._services.report_progress(ToolsInUse(self._run, self._calls.kinds))
        if isinstance(update, schema.ToolCallStart):
            config, words, self._words = self._services.config, self._words, ""
            title = orjson.dumps({"title": shorten(config.redact(update.title), 200)}).decode()
            used = ToolCall(uuid4().hex, call.kind or "other", title)
            self._services.report_progress(TextEnded(self._run.id))
            await self._store.write(
                records.record_progress, config, self._run, self._session, words, used, self._model
            )
