"""Runs a step's tool calls side by side. Whatever goes wrong goes back to the model as that call's result."""

import asyncio
from collections.abc import Sequence

import orjson
from loguru import logger

from bot.core.background import is_being_cancelled
from bot.core.entries import ToolCall, ToolResult
from bot.core.errors import OutcomeUnknown, Refused, UserError
from bot.core.questions import Question
from bot.core.sizes import DEEPEST_ARGUMENTS, nests_too_deeply
from bot.core.tool_names import offered_name
from bot.runtime import steps
from bot.runtime.continuing import offer_more_tasks
from bot.runtime.events import ToolsInUse
from bot.runtime.journal import StoredJournal
from bot.runtime.offer import Offer, Offered
from bot.runtime.services import Services
from bot.sessions.approvals import asking, deciding
from bot.subagents.spawning import TasksUsedUp
from bot.tools.tool import Illustrated, Output, OutsideTool, StoreTool
from storage import runs
from storage.errors import StoreError
from storage.runs import Fenced
from storage.transaction import Transaction

MOST_CALLS_PER_STEP = 64

_OUTCOME_UNKNOWN = "The bot was restarted during this call, so its outcome is unknown. It was not run again."


class Unanswered(Exception):
    """These calls wait for a person, and have no result yet."""

    def __init__(self, *call_ids: str) -> None:
        self.call_ids = call_ids


class Toolbox:
    def __init__(self, services: Services, journal: StoredJournal, offer: Offer) -> None:
        self._services = services
        self._journal = journal
        self._offer = offer
        self._write = services.store.write

    async def use(self, calls: Sequence[ToolCall]) -> None:
        """Raises `Unanswered` if some wait for approval, once all the others have their results."""
        await self._offer.start_servers()  # after a restart, a run resumes here
        offered = self._offer.tools()
        named = [(call, offered_name(call.name, offered) or "") for call in calls]
        # Transactions run in the order in which they are submitted.
        named.sort(key=lambda it: getattr(offered.get(it[1]), "goes_last", False))
        self._report([name for name in offered if any(name == called for _, called in named)])
        try:
            async with asyncio.TaskGroup() as group:
                for number, (call, _) in enumerate(named):
                    group.create_task(self._answer(call, offered, number))
        except* (Fenced, StoreError) as errors:
            raise errors.exceptions[0] from None
        finally:
            self._report(())
        if waiting := self._journal.history.open_calls():
            raise Unanswered(*(call.id for call in waiting))

    async def _answer(self, call: ToolCall, offered: Offered, number: int) -> None:
        try:
            if number >= MOST_CALLS_PER_STEP:
                raise Refused(f"Only {MOST_CALLS_PER_STEP} calls of one step are run. Make this one again.")
            result = await self._call(call, offered)
        except Unanswered:
            return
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
            failure = {"status": _status_of(error), "error": reason}
            result = await self._record(self._result(call, failure, is_error=True))
        self._journal.history.entries.append(result)

    async def _call(self, call: ToolCall, offered: Offered) -> ToolResult:
        if not (name := offered_name(call.name, offered)):
            if self._had_begun(call):
                raise OutcomeUnknown(_OUTCOME_UNKNOWN)
            raise Refused(f"You have no tool of that name. Yours are: {', '.join(offered) or 'none'}.")
        if nests_too_deeply(call.arguments):
            raise UserError(f"The arguments nest deeper than the limit of {DEEPEST_ARGUMENTS} levels.")
        tool = offered[name]
        arguments = tool.parse(call.arguments)
        if isinstance(tool, StoreTool):
            return await self._write(self._call_in_store, tool, call, arguments, offered)
        return await self._call_outside(tool, call, arguments, offered)

    def _call_in_store(
        self, tx: Transaction, tool: StoreTool, call: ToolCall, arguments: object, offered: Offered
    ) -> ToolResult:
        run, session = runs.current(tx, self._journal.run), self._journal.session
        output = tool.function(tx, self._offer.caller(run, offered), arguments)
        return steps.record_result(tx, run, session, self._result(call, output))

    async def _call_outside(
        self, tool: OutsideTool, call: ToolCall, arguments: object, offered: Offered
    ) -> ToolResult:
        run = self._journal.run
        caller = self._offer.caller(run, offered)
        if tool.asks and not self._had_begun(call):
            await self._require_approval(call, await tool.asks(caller, arguments))
        if not tool.read_only and not await self._write(steps.begin_call, run, call.id):
            raise OutcomeUnknown(_OUTCOME_UNKNOWN)
        return await self._record(self._result(call, await tool.function(caller, arguments)))

    async def _require_approval(self, call: ToolCall, question: Question | None) -> None:
        services, run = self._services, self._journal.run
        if not question and not self._is_resumed_step:
            return
        verdict = await self._write(deciding.verdict, run, self._journal.session, call.id, question)
        if question and verdict == "unasked":
            await self._write(asking.put, services.config, run, call.id, question)
        if verdict != "allowed":
            raise Unanswered(call.id)

    def _had_begun(self, call: ToolCall) -> bool:
        return self._is_resumed_step and call.id in (self._journal.run.begun_calls or ())

    @property
    def _is_resumed_step(self) -> bool:
        """Whether an earlier attempt may have asked about this step's calls, or begun them."""
        return self._journal.steps == self._journal.run.steps

    def _report(self, names: Sequence[str]) -> None:
        self._services.emit(ToolsInUse(self._journal.run, names))

    async def _record(self, result: ToolResult) -> ToolResult:
        return await self._write(steps.record_result, self._journal.run, self._journal.session, result)

    def _result(self, call: ToolCall, output: Output, *, is_error: bool = False) -> ToolResult:
        output, images = (output.text, output.images) if isinstance(output, Illustrated) else (output, ())
        text = output if isinstance(output, str) else orjson.dumps(output).decode()
        return ToolResult(call.id, call.name, self._services.config.redact(text), is_error, images)


def _status_of(error: BaseException) -> str:
    if isinstance(error, OutcomeUnknown):
        return "unknown"
    return "forbidden" if isinstance(error, Refused) else "error"
