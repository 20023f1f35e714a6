"""Runs a step's tool calls side by side. Whatever goes wrong goes back to the model as that call's result."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

import orjson
from loguru import logger
from yarl import URL

from bot.agent.outcome import Continue, Waiting
from bot.core.background import is_being_cancelled
from bot.core.entries import ToolCall, ToolResult
from bot.core.errors import OutcomeUnknown, Refused, UserError
from bot.core.exposure import Exposure
from bot.core.questions import Question
from bot.core.quoting import FENCE, fence_for
from bot.core.sizes import DEEPEST_ARGUMENTS, nests_too_deeply
from bot.core.tool_names import offered_name
from bot.runtime import steps
from bot.runtime.continuing import offer_more_tasks
from bot.runtime.journal import StoredJournal
from bot.runtime.offer import Offer, Offered
from bot.runtime.progress import ToolsInUse
from bot.runtime.services import Services
from bot.sessions.approvals import asking, deciding
from bot.subagents.caller import Caller
from bot.subagents.spawning import TasksUsedUp
from bot.tools.tool import Illustrated, Output, OutsideTool, StoreTool, Tool
from storage import events, runs
from storage.errors import StoreError
from storage.runs import Fenced
from storage.transaction import Transaction

MOST_CALLS_PER_STEP = 64

_OUTCOME_UNKNOWN = "The bot was restarted during this call, so its outcome is unknown. It was not run again."


@dataclass(slots=True)
class _Use:
    """One call on its way to a result."""

    call: ToolCall
    exposure: Exposure  # what it is judged by
    brings: Exposure = Exposure.NONE  # set once its tool runs, since an error can quote what the tool read
    tool: str | None = None  # set once it is known to be ours, since a model can write any name
    began: float = 0  # by the monotonic clock


class Toolbox:
    def __init__(self, services: Services, journal: StoredJournal, offer: Offer) -> None:
        self._services = services
        self._journal = journal
        self._offer = offer
        self._write = services.store.write

    async def use(self, calls: Sequence[ToolCall]) -> Continue | Waiting:
        """Runs the calls, and returns once each has its result or waits for something."""
        await self._offer.start_servers()  # after a restart, a run resumes here
        offered = self._offer.tools()
        named = [(call, offered_name(call.name, offered) or "") for call in calls]
        # Transactions run in the order in which they are submitted.
        named.sort(key=lambda it: getattr(offered.get(it[1]), "goes_last", False))
        exposures = _exposures(self._journal.exposure, [offered.get(name) for _, name in named])
        self._report([name for name in offered if any(name == called for _, called in named)])
        try:
            async with asyncio.TaskGroup() as group:
                last: dict[str, asyncio.Task[bool]] = {}
                for number, ((call, name), exposure) in enumerate(zip(named, exposures, strict=True)):
                    after = last.get(name) if getattr(offered.get(name), "in_order", False) else None
                    last[name] = group.create_task(self._answer(_Use(call, exposure), offered, number, after))
        except* (Fenced, StoreError) as errors:
            raise errors.exceptions[0] from None
        finally:
            self._report(())
        if waiting := self._journal.history.open_calls():
            self._services.shutdown.raise_if_begun()
            return Waiting("calls", [call.id for call in waiting])
        return Continue()

    async def _answer(
        self, use: _Use, offered: Offered, number: int, after: asyncio.Task[bool] | None
    ) -> bool:
        """Returns whether the call has its result. It waits if the one that it comes `after` does."""
        if (after and not await after) or self._services.shutdown.has_begun:
            return False
        call, use.began = use.call, time.monotonic()
        try:
            if number >= MOST_CALLS_PER_STEP:
                raise Refused(f"Only {MOST_CALLS_PER_STEP} calls of one step are run. Make this one again.")
            if not (result := await self._call(use, offered)):
                return False
        except (Fenced, StoreError):
            raise
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) and is_being_cancelled():
                raise
            if not isinstance(error, UserError):
                logger.exception("The tool {} failed", call.name)
            reason = (
                str(error) if isinstance(error, UserError) else f"The tool failed: {type(error).__name__}."
            )
            if isinstance(error, TasksUsedUp):
                await self._write(offer_more_tasks, self._services.config, self._journal.run, error.most)
            status = _status_of(error)
            result = self._result(call, {"status": status, "error": reason}, is_error=True)
            await self._write(self._record, use, result, status, use.brings)
        self._journal.history.entries.append(result)
        return True

    async def _call(self, use: _Use, offered: Offered) -> ToolResult | None:
        """Returns None if the call waits."""
        call = use.call
        if not (name := offered_name(call.name, offered)):
            if self._had_begun(call):
                raise OutcomeUnknown(_OUTCOME_UNKNOWN)
            raise Refused(f"You have no tool of that name. Yours are: {', '.join(offered) or 'none'}.")
        use.tool = name
        if nests_too_deeply(call.arguments):
            raise UserError(f"The arguments nest deeper than the limit of {DEEPEST_ARGUMENTS} levels.")
        tool = offered[name]
        arguments = tool.parse(call.arguments)
        if isinstance(tool, OutsideTool):
            return await self._call_outside(tool, use, arguments, offered)
        return await self._write(self._call_in_store, tool, use, arguments, offered)

    def _call_in_store(
        self, tx: Transaction, tool: StoreTool, use: _Use, arguments: object, offered: Offered
    ) -> ToolResult | None:
        run = runs.current(tx, self._journal.run)
        caller = replace(self._offer.caller(run, offered), exposure=use.exposure)
        if tool.confirms:
            question = tool.confirms(tx, caller, arguments) if caller.must_confirm else None
            if not self._may_run(tx, use.call, question):
                return None
        output = tool.function(tx, caller, arguments)
        return self._record(tx, use, self._result(use.call, output), "ok", tool.brings)

    async def _call_outside(
        self, tool: OutsideTool, use: _Use, arguments: object, offered: Offered
    ) -> ToolResult | None:
        run, call = self._journal.run, use.call
        caller = replace(self._offer.caller(run, offered), exposure=use.exposure)
        if (tool.asks or tool.confirms) and not self._had_begun(call):
            question = await _question(tool, caller, arguments)
            if (question or self._is_resumed_step) and not await self._write(self._may_run, call, question):
                return None
            caller = replace(caller, is_confirmed=question is not None)
        if not tool.read_only and not await self._write(steps.begin_call, run, call.id):
            raise OutcomeUnknown(_OUTCOME_UNKNOWN)
        use.brings = tool.brings
        result = self._result(call, await tool.function(caller, arguments), fences=tool.fences)
        urls = list(tool.gives_urls(caller, arguments, result.text)) if tool.gives_urls else []
        if tool.marks and tool.marks(caller, call.arguments, result.text):
            use.brings |= Exposure.OUTSIDE
        return await self._write(self._record, use, result, "ok", use.brings, urls)

    def _may_run(self, tx: Transaction, call: ToolCall, question: Question | None) -> bool:
        """Puts the question if that is still to do. Raises if the answer was no."""
        run = self._journal.run
        verdict = deciding.verdict(tx, run, self._journal.session, call.id, question)
        if question and verdict == "unasked":
            asking.put(tx, self._services.config, run, call.id, question)
        return verdict == "allowed"

    def _had_begun(self, call: ToolCall) -> bool:
        return self._is_resumed_step and call.id in (self._journal.run.begun_calls or ())

    @property
    def _is_resumed_step(self) -> bool:
        """Whether an earlier attempt may have asked about this step's calls, or begun them."""
        return self._journal.steps == self._journal.run.steps

    def _report(self, names: Sequence[str]) -> None:
        self._services.report_progress(ToolsInUse(self._journal.run, names))

    def _record(
        self,
        tx: Transaction,
        use: _Use,
        result: ToolResult,
        status: str,
        brings: Exposure,
        urls: Sequence[URL] = (),
    ) -> ToolResult:
        run, seconds = self._journal.run, time.monotonic() - use.began
        events.record(tx, "tool.called", run, status, seconds, tool=use.tool, call=use.call.id)
        return steps.record_result(tx, run, self._journal.session, result, brings, urls)

    def _result(
        self, call: ToolCall, output: Output, *, is_error: bool = False, fences: bool = False
    ) -> ToolResult:
        output, images = (output.text, output.images) if isinstance(output, Illustrated) else (output, ())
        text = output if isinstance(output, str) else orjson.dumps(output).decode()
        text = self._services.config.redact(text)
        fence = "" if fences and text.startswith(f"<{FENCE}>") else fence_for(text)
        return ToolResult(call.id, call.name, text, is_error, images, fence)


def _status_of(error: BaseException) -> str:
    if isinstance(error, OutcomeUnknown):
        return "unknown"
    return "forbidden" if isinstance(error, Refused) else "error"


async def _question(tool: OutsideTool, caller: Caller, arguments: object) -> Question | None:
    """A call is asked about once: an approval is a confirmation too."""
    if tool.asks and (question := await tool.asks(caller, arguments)):
        return question
    return await tool.confirms(caller, arguments) if tool.confirms and caller.must_confirm else None


def _exposures(before: Exposure, tools: Sequence[Tool | None]) -> Iterator[Exposure]:
    """Yields what each call of a step is judged by, whichever of them finishes first.

    That includes what the others bring. Only the first call that brings outside text is judged without them.
    """
    brought = [tool.brings if tool else Exposure.NONE for tool in tools]
    first = next((index for index, it in enumerate(brought) if it.is_marked), None)
    together = reduce(or_, brought, before)
    return (before if index == first else together for index in range(len(tools)))
