"""Asks a model, with retries and fallbacks."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from loguru import logger

from bot.config.config import Config
from bot.core.entries import Reply, Usage
from bot.models.catalogue import Model
from bot.models.failures import RETRIES, Failure
from bot.models.interface import Answer, ContextOverflow, ModelError, OnText, Request
from bot.models.prices import Prices
from bot.models.transport import Query, Transport

__all__ = ["Answer", "Models"]

_FIRST_BACKOFF_SECONDS = 0.5
_MOST_WAITING_SECONDS = 90  # for one model, over all its retries


def _ignore(*_: object) -> None:
    pass


class Models:
    def __init__(
        self, config: Config, *, sleep: Callable[[float], Awaitable[object]] = asyncio.sleep
    ) -> None:
        self._sleep = sleep
        self._config = config
        self._transport = Transport(config)
        self._prices = Prices()

    def reconfigure(self, config: Config) -> None:
        """Applies from the next attempt on. Streams in progress, and open connections, stay."""
        self._config = config
        self._transport.reconfigure(config)

    async def warm_up(self) -> None:
        """Does what the first request to the default model would have to wait for. Nothing is sent."""
        for ref in self._config.default_agent.models[:1]:
            await self._prices.of(self.model(ref), self._transport.provider(ref))
            await self._transport.warm_up(ref)

    async def close(self) -> None:
        await self._transport.close()
        await self._prices.close()

    def model(self, ref: str) -> Model:
        """An Ollama or embedded model's window is known once it is asked; `ask` gives `build` that one."""
        return self._transport.model(ref)

    async def ask(
        self,
        refs: Sequence[str],
        build: Callable[[Model], Request],
        *,
        agent_id: str,
        on_text: OnText = _ignore,
        on_retry: Callable[[], None] = _ignore,
        silence_seconds: float = 300,
    ) -> Answer:
        """Tries `refs` in order, calling `build` for each attempt. After `on_retry`, text so far is void."""
        problem = advice = ""  # the primary's, since that is the one to repair
        for position, ref in enumerate(refs):
            if position:
                on_retry()
            model, provider = self.model(ref), self._transport.provider(ref)
            try:
                reply = await self._ask_with_retries(ref, build, agent_id, on_text, on_retry, silence_seconds)
            except Failure as failure:
                key = self._config.api_key(agent_id, provider.id)
                explanation = failure.explain(model, provider, key, self._config.secrets)
                if failure.kind == "overflow":
                    raise ContextOverflow(_sentence(*explanation)) from None
                logger.warning("No reply from {}: {}", ref, explanation[0])
                if not problem:
                    problem, advice = explanation
            else:
                switched = f"{ref} answered, because {problem}." if problem else ""
                price = await self._prices.of(model, provider)
                is_known = price.is_known and reply.usage != Usage()
                return Answer(reply, price.usd(reply.usage) if is_known else None, switched)
        if len(refs) > 1:
            problem += ", and no fallback answered either"
        raise ModelError(_sentence(problem or "no model is set", advice or "set agents.defaults.model"))

    async def _ask_with_retries(
        self,
        ref: str,
        build: Callable[[Model], Request],
        agent_id: str,
        on_text: OnText,
        on_retry: Callable[[], None],
        silence_seconds: float,
    ) -> Reply:
        retries, waited, with_reasoning = 0, 0.0, True

        async def built(model: Model) -> Request:
            return build(model) if with_reasoning else _without_reasoning(build(model))

        while True:
            try:
                response = await self._transport.send(
                    ref, Query(built, agent_id, on_text, on_retry, silence_seconds)
                )
                if response.ending == "refused":
                    raise ModelError(f"{ref} declined to answer this; rephrase it, or start a new session.")
                return response.reply
            except Failure as failure:
                if failure.kind == "stale_reasoning" and with_reasoning:
                    with_reasoning, wait = False, 0.0  # or this history could never be answered again
                else:
                    backoff = _FIRST_BACKOFF_SECONDS * 2**retries * random.uniform(0.75, 1)
                    wait = max(backoff, failure.retry_after)
                    if retries >= RETRIES.get(failure.kind, 0) or waited + wait > _MOST_WAITING_SECONDS:
                        raise
                    retries += 1
                logger.info("Asking {} again in {:.1f} s: {}", ref, wait, failure.kind)
            on_retry()
            waited += wait
            await self._sleep(wait)


def _without_reasoning(request: Request) -> Request:
    entries = [replace(each, reasoning=None) if isinstance(each, Reply) else each for each in request.entries]
    return replace(request, entries=entries)


def _sentence(problem: str, advice: str) -> str:
    # A model's or host's name keeps its spelling.
    opening = problem[0].upper() + problem[1:] if problem.startswith(("the ", "no ")) else problem
    return f"{opening}; {advice}."
