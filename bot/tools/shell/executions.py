"""The commands that one task has going, and how each stands."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from secrets import token_hex

from bot.core.errors import Refused, UserError
from bot.core.markdown import shorten
from bot.core.redaction import Redactor
from bot.host.output import Output
from bot.host.processes import MOST_PRINTED_BYTES, Cut, Process
from bot.tools.shell.launching import Launch
from bot.tools.shell.planning import Plan

MOST_AT_ONCE = 16
KEPT_BYTES = 20_000

_CUTS: dict[Cut, str] = {
    "audience": "killed: who can view this channel has changed, and with that your folder; run it again",
    "disk": "killed: it was filling the disk",
    "output": f"killed: it printed over {MOST_PRINTED_BYTES // 1024**2} MiB; send output to a file",
    "killed": "killed",
    "unsafe": "killed: a guarded file of the workspace was replaced meanwhile; run it again",
}


class Execution:
    def __init__(self, title: str, plan: Plan, launch: Launch, *, takes_input: bool) -> None:
        self.id = token_hex(3)  # not a count, which would name another command after a restart
        self.title = shorten(title, 80)
        self._began = time.monotonic()
        self._output = Output(KEPT_BYTES)
        self._command, self._launch = title, launch
        self._held_back = ""  # what more output could turn into a secret
        self.process = Process(
            launch.argv,
            cwd=launch.cwd,
            environment=plan.environment,
            limits=launch.limits,
            stdout=self._output.write,
            takes_input=takes_input,
        )

    async def wait(self, seconds: float | None = None) -> None:
        with suppress(OSError):  # the time is up, or it could not start, which its state says
            await asyncio.wait_for(self.process.wait(), seconds)

    @property
    def state(self) -> str:
        try:
            ending = self.process.ending
        except OSError as error:
            return f"could not start: {error.strerror}"
        if ending is None:
            # The time also tells a patient poll from a model that is stuck on one call.
            return f"running for {time.monotonic() - self._began:.0f} s"
        if ending == "timeout":
            return f"killed: it ran past its timeout of {self._launch.limits.seconds:g} s"
        return f"exit code {ending}" if isinstance(ending, int) else _CUTS[ending]

    def news(self, redact: Redactor) -> str:
        """What it has printed since the last time, and its state."""
        state = self.state  # first, so that no last words are missed
        whole = redact.known(self._held_back + self._output.take())
        text = whole if self.process.has_ended else redact.without_begun(whole)
        self._held_back = whole[len(text) :]
        if text.count("\0") + text.count("\ufffd") > max(100, len(text) // 4):
            text = "[binary output left out]"
        notes = (f"[{note}]" for note in (*self._explanations(text), state))
        return "\n".join(filter(None, (text.replace("\0", "\n").rstrip("\n"), *notes)))

    def _explanations(self, output: str) -> Iterator[str]:
        with suppress(OSError):  # it could not start
            if (ending := self.process.ending) is not None:
                yield from self._launch.explain(self._command, ending, output)


class Executions:
    def __init__(self) -> None:
        self.by_id: dict[str, Execution] = {}

    def start(self, title: str, plan: Plan, launch: Launch, *, takes_input: bool) -> Execution:
        if sum(not execution.process.has_ended for execution in self.by_id.values()) >= MOST_AT_ONCE:
            raise Refused(f"{MOST_AT_ONCE} commands are running already. Wait for one, or kill one.")
        execution = Execution(title, plan, launch, takes_input=takes_input)
        self.by_id[execution.id] = execution
        return execution

    def find(self, execution_id: str) -> Execution:
        if execution := self.by_id.get(execution_id):
            return execution
        raise UserError(
            f"Give the sessionId of one of your commands: {', '.join(self.by_id) or 'there is none'}. "
            "A command ends with the task or reply that started it, and when the bot restarts."
        )

    async def end(self, execution: Execution) -> None:
        await execution.process.close()
        self.by_id.pop(execution.id, None)

    async def close(self) -> None:
        await asyncio.gather(*map(self.end, list(self.by_id.values())))
