"""Asks a model, with retries and fallbacks."""

from __future__ import annotations

import asyncio
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from loguru import logger

from bot.config.config import Config, Provider
from bot.core.entries import Reply, Usage
from bot.core.recent import Recent
from bot.models import prices, showing
from bot.models.adapters import ADAPTERS, request_headers
from bot.models.catalogue import Model, describe
from bot.models.failures import RETRIES, Failure
from bot.models.interface import Answer, ContextOverflow, ModelError, OnText, Request
from bot.models.ollama import OllamaWindow
from bot.models.warming import Warming
from bot.models.wire import Json, to_json

if TYPE_CHECKING:
    from bot.models.connection import Connection
    from bot.models.local_server import LocalServer

__all__ = ["Answer", "Models"]

_FIRST_BACKOFF_SECONDS = 0.5
_MOST_WAITING_SECONDS = 90  # for one model, over all its retries
_BEGUN_AT_ONCE = 8  # requests in one pass of the event loop, which a thousand would stall for half a second


def _ignore(*_: object) -> None:
    pass


@dataclass(frozen=True, slots=True)
class _Question:
    build: Callable[[Model], Request]
    agent_id: str
    on_text: OnText
    on_retry: Callable[[], None]
    silence_seconds: float


class Models:
    def __init__(
        self, config: Config, *, sleep: Callable[[float], Awaitable[object]] = asyncio.sleep
    ) -> None:
        self._sleep = sleep
        self._connections: dict[tuple[str, str], asyncio.Future[Connection]] = {}
        self._prices: dict[tuple[str, str], asyncio.Future[prices.Price | None]] = {}
        self._local_servers: dict[str, LocalServer] = {}
        self._turnstile = asyncio.Semaphore(_BEGUN_AT_ONCE)
        self._warming = Warming()
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        """Applies from the next attempt on. Streams in progress, and open connections, stay."""
        self._config = config
        self._models: dict[str, Model] = {}
        self._ollama_windows: dict[str, OllamaWindow] = {}
        self._refused_images: defaultdict[str, Recent[str, None]] = defaultdict(Recent)

    async def warm_up(self) -> None:
        """Does what the first request to the default model would have to wait for. Nothing is sent."""
        for ref in self._config.default_agent.models[:1]:
            model, provider = self.model(ref), self._provider(ref)
            if price := self._listed_price(model, provider):  # first, so the SDK reuses the list's memory
                await asyncio.shield(price)
            if provider.base_url:  # an embedded model has none before its first use
                await self._connection(provider)

    async def close(self) -> None:
        connections, self._connections = self._connections, {}
        servers, self._local_servers = self._local_servers, {}
        await asyncio.gather(*(server.close() for server in servers.values()))
        await asyncio.gather(*self._prices.values(), return_exceptions=True)
        for connection in await asyncio.gather(*connections.values(), return_exceptions=True):
            if not isinstance(connection, BaseException):
                await connection.close()

    def model(self, ref: str) -> Model:
        """An Ollama or embedded model's window is known once it is asked; `ask` gives `build` that one."""
        if ref not in self._models:
            self._models[ref] = describe(self._provider(ref), ref.partition("/")[2])
        return self._models[ref]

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
        question = _Question(build, agent_id, on_text, on_retry, silence_seconds)
        problem = advice = ""  # the primary's, since that is the one to repair
        for position, ref in enumerate(refs):
            if position:
                on_retry()
            model, provider = self.model(ref), self._provider(ref)
            price = self._listed_price(model, provider)  # loads while the model answers
            try:
                reply = await self._ask_with_retries(model, provider, question)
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
                return Answer(reply, await _cost(model, price, reply.usage), switched)
        if len(refs) > 1:
            problem += ", and no fallback answered either"
        raise ModelError(_sentence(problem or "no model is set", advice or "set agents.defaults.model"))

    async def _ask_with_retries(self, model: Model, provider: Provider, question: _Question) -> Reply:
        retries, waited, with_reasoning = 0, 0.0, True
        while True:
            try:
                return await self._attempt(model, provider, question, with_reasoning)
            except Failure as failure:
                if failure.kind == "stale_reasoning" and with_reasoning:
                    with_reasoning, wait = False, 0.0  # or this history could never be answered again
                else:
                    backoff = _FIRST_BACKOFF_SECONDS * 2**retries * random.uniform(0.75, 1)
                    wait = max(backoff, failure.retry_after)
                    if retries >= RETRIES.get(failure.kind, 0) or waited + wait > _MOST_WAITING_SECONDS:
                        raise
                    retries += 1
                logger.info("Asking {} again in {:.1f} s: {}", model.ref, wait, failure.kind)
            question.on_retry()
            waited += wait
            await self._sleep(wait)

    async def _attempt(
        self, model: Model, provider: Provider, question: _Question, with_reasoning: bool
    ) -> Reply:
        if provider.dialect != "embedded":
            key = self._config.api_key(question.agent_id, provider.id)
            return await self._exchange(model, provider, key, question, with_reasoning)
        async with self._local_server(model, provider).serving() as endpoint:
            model = self._models[model.ref] = describe(provider, model.id, endpoint.window)
            provider = replace(provider, base_url=endpoint.base_url)
            return await self._exchange(model, provider, endpoint.key, question, with_reasoning)

    def _local_server(self, model: Model, provider: Provider) -> LocalServer:
        from bot.models.local_server import LocalServer

        server = self._local_servers.get(model.ref)
        if server is None or server.has_ended:
            window = describe(provider, model.id).context_window
            server = self._local_servers[model.ref] = LocalServer(model.ref, window)
        return server

    async def _exchange(
        self, model: Model, provider: Provider, key: str | None, question: _Question, with_reasoning: bool
    ) -> Reply:
        headers = request_headers(provider, key)
        patience = provider.timeout_seconds or question.silence_seconds
        connection = await self._connection(provider)
        if provider.dialect == "ollama":
            model = await self._measured(model, provider, partial(connection.fetch, headers, patience))
        async with self._turnstile:
            await asyncio.sleep(0)
        request = question.build(model)
        if not with_reasoning:
            request = _without_reasoning(request)
        adapter = ADAPTERS[provider.api]

        async def send(request: Request) -> Reply:
            reader = adapter.reader()
            body = to_json(adapter.encode(model, request))
            async with self._warming.turn(model, request, len(body), reader.begun):
                await connection.stream(adapter.path, body, headers, reader, question.on_text, patience)
            return reader.reply(model, request)

        refused = self._refused_images[model.ref]
        request = await showing.with_images(request, self._config.state_dir, refused)
        try:
            return await send(request)
        except Failure as failure:
            if not (request.images and failure.may_concern_images):
                raise
        # An image stays in the history, so its refusal would otherwise end every later turn too.
        question.on_retry()
        reply = await send(showing.without_images(request))
        logger.warning("{} refused a request's images, and answered without them.", model.ref)
        refused.update(dict.fromkeys(request.images))
        return reply

    async def _measured(
        self, model: Model, provider: Provider, fetch: Callable[[str, Json | None], Awaitable[Any]]
    ) -> Model:
        window = self._ollama_windows.setdefault(model.ref, OllamaWindow(model.id))
        root = provider.base_url.removesuffix("/v1")
        await window.measure(lambda path, body: fetch(root + path, body))
        self._models[model.ref] = describe(provider, model.id, window.tokens)
        return self._models[model.ref]

    def _provider(self, ref: str) -> Provider:
        provider_id = ref.partition("/")[0]
        if provider_id not in self._config.providers:
            raise ModelError(
                f"No provider serves {ref}; add models.providers.{provider_id}, or choose another model."
            )
        return self._config.providers[provider_id]

    def _connection(self, provider: Provider) -> Awaitable[Connection]:
        adapter = ADAPTERS[provider.api]
        key = (adapter.sdk_module, provider.base_url)
        if key not in self._connections:
            self._connections[key] = asyncio.create_task(
                asyncio.to_thread(adapter.connect, provider.base_url)
            )
        return asyncio.shield(self._connections[key])  # other requests wait for it too

    def _listed_price(self, model: Model, provider: Provider) -> asyncio.Future[prices.Price | None] | None:
        if model.cost or not prices.may_be_listed(model, provider.base_url):
            return None
        key = (model.ref, provider.base_url)
        if key not in self._prices:
            self._prices[key] = asyncio.create_task(
                asyncio.to_thread(prices.listed_price, model, provider.base_url)
            )
        return self._prices[key]


async def _cost(
    model: Model, listed: asyncio.Future[prices.Price | None] | None, usage: Usage
) -> float | None:
    if usage == Usage():  # the server did not say
        return None
    if model.cost:
        return prices.by_config(model.cost, usage)
    price = await asyncio.shield(listed) if listed else None
    return price(usage) if price else None


def _without_reasoning(request: Request) -> Request:
    entries = [replace(each, reasoning=None) if isinstance(each, Reply) else each for each in request.entries]
    return replace(request, entries=entries)


def _sentence(problem: str, advice: str) -> str:
    # A model's or host's name keeps its spelling.
    opening = problem[0].upper() + problem[1:] if problem.startswith(("the ", "no ")) else problem
    return f"{opening}; {advice}."
