"""The tools that run a command, and attend to one in the background."""

from contextlib import AsyncExitStack
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from bot.core.arguments import Arguments
from bot.core.errors import UserError
from bot.core.exposure import Exposure
from bot.core.questions import Question
from bot.subagents.caller import Caller
from bot.tools import redacted
from bot.tools.marking import command_is_outside
from bot.tools.shell.executions import Execution, Executions
from bot.tools.shell.launching import prepare
from bot.tools.shell.planning import Command, plan
from bot.tools.shell.rights import other_writers
from bot.tools.tool import Output, OutsideTool
from bot.undo.tracking import Tracker

LONGEST_POLL_SECONDS = 600

_OPENCLAW_ACTIONS = {"log": "poll", "paste": "write", "clear": "kill", "remove": "kill"}


async def exec(caller: Caller, arguments: Command) -> Output:  # noqa: A001
    """Run a bash command in your folder and wait for it.
    It usually runs in a sandbox, with no network and a fresh /tmp."""
    planned = await plan(caller, arguments)
    launch = await prepare(caller, planned)
    executions = caller.held(Executions)
    async with AsyncExitStack() as watch:
        await watch.enter_async_context(caller.watching(planned.writable))
        execution = executions.start(arguments.command, planned, launch, takes_input=arguments.background)
        if arguments.background:
            caller.holdings.shared(Tracker).keep_open(watch.pop_all(), execution.wait)
            return {"status": "running", "sessionId": execution.id}
        try:
            await execution.wait()
        finally:
            await executions.end(execution)
    return execution.news(caller.config.redact)


async def _question(caller: Caller, arguments: Command) -> Question | None:
    planned = await plan(caller, arguments)
    if not (question := planned.question):
        return None
    if writers := await other_writers(caller, arguments.command, planned.workdir):
        # As part of the action, it is also not covered by an earlier "Allow for this task".
        return question._replace(action=f"{question.action}, in a folder that {writers} wrote in")
    return question


class Attention(Arguments):
    ignored = ("offset", "limit")
    verbatim = ("data",)

    action: Annotated[
        Literal["list", "poll", "write", "kill"],
        BeforeValidator(lambda written: _OPENCLAW_ACTIONS.get(str(written), written)),
    ]
    session_id: str = ""
    data: str = Field("", description="For stdin")
    eof: bool = False
    timeout: float = Field(10, ge=0, description="Seconds that poll waits for the end")


async def process(caller: Caller, arguments: Attention) -> Output:
    """Manage background commands. poll gives new output."""
    executions = caller.held(Executions)
    if arguments.action == "list":
        lines = (f"{it.id} [{it.state}] {it.title}" for it in executions.by_id.values())
        return "\n".join(lines) or "None."
    execution = executions.find(arguments.session_id)
    if arguments.action == "write":
        redacted.check_command("", arguments.data)
        return _write(execution, arguments.data.encode(), eof=arguments.eof)
    if arguments.action == "poll":
        await execution.wait(min(arguments.timeout, LONGEST_POLL_SECONDS))
    if arguments.action == "kill" or execution.process.has_ended:
        await executions.end(execution)
    return execution.news(caller.config.redact)


def _write(execution: Execution, data: bytes, *, eof: bool) -> Output:
    if (taken := execution.process.feed(data)) < len(data):
        raise UserError(f"It took {taken} of {len(data)} bytes: its stdin is full or closed. Poll it.")
    if eof:
        execution.process.end_input()
    return {"status": "ok"}


TOOLS = (
    OutsideTool(exec, asks=_question, hidden=("env",), brings=Exposure.PRIVATE, marks=command_is_outside),
    OutsideTool(process, brings=Exposure.PRIVATE, marks=command_is_outside),
)
