"""A run's model calls. Each is admitted within the budget first, and charged even if it fails."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from bot.agent.budget import Estimate
from bot.agent.loop import Journal
from bot.models.catalogue import Model
from bot.models.client import Answer, Models
from bot.models.interface import ModelError, OnText, Request


@dataclass(frozen=True, slots=True)
class Output:
    """Where a reply's text goes as it arrives, and how long the model may be silent."""

    on_text: OnText = lambda _: None
    restart: Callable[[], None] = lambda: None  # the text so far is void
    silence_seconds: float = 300


@dataclass(slots=True)
class ModelCalls:
    """Makes the model calls of one attempt at a run."""

    models: Models
    journal: Journal
    agent_id: str
    run_id: str
    admitted: str = ""  # the model whose call was admitted as the step began, until a call is made

    async def look_up(self, ref: str) -> Model:
        return await self.models.look_up(ref, self.agent_id)

    async def estimate(self, ref: str, tokens: int, ratio: float = 1) -> Estimate:
        return Estimate.of(ref, await self.models.price(ref), round(tokens * ratio), ratio)

    async def make(self, ref: str, build: Callable[[Model], Request], tokens: int, output: Output) -> Answer:
        """Calls the model with a request of about `tokens`. The caller charges the answer that it gets."""
        admitted, self.admitted = self.admitted, ""
        if ref != admitted:
            await self.journal.admit_call(await self.estimate(ref, tokens))
        output.restart()
        began = time.monotonic()
        try:
            answer = await self.models.ask(
                ref,
                build,
                agent_id=self.agent_id,
                caller=self.run_id,
                on_text=output.on_text,
                on_retry=output.restart,
                silence_seconds=output.silence_seconds,
            )
        except ModelError as error:
            seconds = time.monotonic() - began
            if error.billed:
                await self.journal.charge(replace(error.billed, seconds=seconds, failure=error.kind))
            elif error.kind:
                await self.journal.record_unbilled_call(ref, error.kind, seconds)
            raise
        return replace(answer, seconds=time.monotonic() - began)
