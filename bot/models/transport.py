"""Sends one request to one model, and keeps the connections and local servers that this takes."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from loguru import logger

from bot.config.config import Config, Provider
from bot.core.recent import Recent
from bot.models import clouds, showing
from bot.models.adapters import ADAPTERS, Endpoint, request_headers
from bot.models.catalogue import Model, describe
from bot.models.failures import Failure
from bot.models.interface import ModelError, OnText, Request, Response
from bot.models.limits import FIRST_WAIT_SECONDS, ModelLimits
from bot.models.local_server import LocalServer
from bot.models.messages import with_betas
from bot.models.warming import Warming
from bot.models.wire import Json, to_json

if TYPE_CHECKING:
    from bot.models.connection import Connection

_BEGUN_AT_ONCE = 8  # requests in one pass of the event loop, which a thousand would stall for half a second


@dataclass(frozen=True, slots=True)
class Query:
    """What to ask, of whichever model is chosen, and where its text goes as it arrives."""

    build: Callable[[Model], Request]
    agent_id: str
    on_text: OnText
    on_retry: Callable[[], None]  # the text so far is void
    silence_seconds: float


class Transport:
    """Makes single attempts. Fallbacks, waiting and cost are the client's."""

    def __init__(self, config: Config) -> None:
        self._connections: dict[tuple[str, Endpoint], asyncio.Future[Connection]] = {}
        self._local_servers: dict[str, LocalServer] = {}
        self._turnstile = asyncio.Semaphore(_BEGUN_AT_ONCE)
        self._warming = Warming()
        self._limits = ModelLimits()
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        """Applies from the next attempt on. Streams in progress, and open connections, stay."""
        self._config = config
        self._refused_images: defaultdict[str, Recent[str, None]] = defaultdict(Recent)

    async def warm_up(self, ref: str) -> None:
        """Loads the model's SDK. Nothing is sent."""
        provider = self.provider(ref)
        if not provider.base_url:  # an embedded model has none before its first use
            return
        try:
            await self._connection(provider, self._config.api_key(self._config.default_agent.id, provider.id))
        except Failure as failure:
            logger.warning("{} will not answer: {}; {}.", ref, failure.message, failure.advice)

    async def close(self) -> None:
        await self._limits.close()
        connections, self._connections = self._connections, {}
        servers, self._local_servers = self._local_servers, {}
        await asyncio.gather(*(server.close() for server in servers.values()))
        for connection in await asyncio.gather(*connections.values(), return_exceptions=True):
            if not isinstance(connection, BaseException):
                await connection.close()

    def model(self, ref: str) -> Model:
        """The model with the limits that are known so far. `look_up` and `send` find out the rest."""
        return self._limits.model(self.provider(ref), ref.partition("/")[2])

    async def look_up(self, ref: str, agent_id: str) -> Model:
        """The model with the limits that its provider publishes. It loads no model and never fails."""
        provider = self.provider(ref)
        fetch = partial(
            self._fetch, provider, self._config.api_key(agent_id, provider.id), FIRST_WAIT_SECONDS
        )
        return await self._limits.look_up(provider, ref.partition("/")[2], fetch, may_load=False)

    def provider(self, ref: str) -> Provider:
        provider_id = ref.partition("/")[0]
        if provider_id not in self._config.providers:
            raise ModelError(
                f"no provider serves {ref}", f"add models.providers.{provider_id}, or choose another model"
            )
        return self._config.providers[provider_id]

    async def send(self, ref: str, query: Query) -> Response:
        """Returns the model's response, however it ended, or raises `Failure`."""
        try:
            return await self._send(ref, query)
        except (Failure, asyncio.CancelledError) as error:
            _release_request(error)
            raise

    async def _send(self, ref: str, query: Query) -> Response:
        model, provider = self.model(ref), self.provider(ref)
        if provider.dialect != "embedded":
            key = self._config.api_key(query.agent_id, provider.id)
            return await self._within_limits(model.id, provider, key, query)
        async with self._local_server(model, provider).serving() as endpoint:
            self._limits.note_window(provider, model.id, endpoint.window)
            model = self.model(ref)
            provider = replace(provider, base_url=endpoint.base_url)
            return await self._exchange(model, provider, endpoint.key, query)

    async def _within_limits(
        self, model_id: str, provider: Provider, key: str | None, query: Query
    ) -> Response:
        """Sends the request with the model's published limits, or a lower one that the provider asks for."""
        await self._connection(provider, key)  # loading the SDK must not use up the wait for the listing
        fetch = partial(self._fetch, provider, key, provider.timeout_seconds or query.silence_seconds)
        model = await self._limits.look_up(provider, model_id, fetch, may_load=True)
        try:
            response = await self._exchange(model, provider, key, query)
        except Failure as failure:
            if not self._limits.lower_output(provider, model, failure):
                raise
            query.on_retry()
            return await self._exchange(self.model(model.ref), provider, key, query)
        self._limits.note_response(provider, model, response)
        return response

    def _local_server(self, model: Model, provider: Provider) -> LocalServer:
        server = self._local_servers.get(model.ref)
        if server is None or server.has_ended:
            window = describe(provider, model.id).context_window
            server = self._local_servers[model.ref] = LocalServer(model.ref, window)
        return server

    async def _exchange(self, model: Model, provider: Provider, key: str | None, query: Query) -> Response:
        headers = request_headers(provider, key)
        patience = provider.timeout_seconds or query.silence_seconds
        connection = await self._connection(provider, key)
        async with self._turnstile:
            await asyncio.sleep(0)
        request = query.build(model)
        adapter = ADAPTERS[provider.api]

        async def send(request: Request) -> Response:
            reader = adapter.reader()
            body = to_json(adapter.encode(clouds.as_served(model, provider), request))
            async with self._warming.turn(model, request, len(body), reader.begun):
                try:
                    await connection.stream(
                        adapter.path, body, with_betas(model, headers), reader, query.on_text, patience
                    )
                except Failure as failure:
                    failure.partial = reader.response(model, request) if reader.begun.is_set() else None
                    raise
            return reader.response(model, request)

        refused = self._refused_images[model.ref]
        request = await showing.with_images(request, self._config.state_dir, refused)
        try:
            return await send(request)
        except Failure as failure:
            if not (request.images and failure.may_concern_images):
                raise
        # An image stays in the history, so its refusal would otherwise end every later turn too.
        query.on_retry()
        response = await send(showing.without_images(request))
        logger.warning("{} refused a request's images, and answered without them.", model.ref)
        refused.update(dict.fromkeys(request.images))
        return response

    async def _fetch(
        self, provider: Provider, key: str | None, seconds: float, url: str, body: Json | None
    ) -> Any:
        headers = request_headers(provider, key)
        return await (await self._connection(provider, key)).fetch(headers, seconds, url, body)

    async def _connection(self, provider: Provider, key: str | None) -> Connection:
        if provider.cloud and provider.cloud.problem:
            problem, advice = provider.cloud.problem
            raise Failure("no_key", problem, advice=advice)
        adapter = ADAPTERS[provider.api]
        endpoint = Endpoint(provider.base_url, provider.cloud, key if provider.cloud else None)
        pool = (adapter.sdk_module, endpoint)
        if pool not in self._connections:
            self._connections[pool] = asyncio.create_task(asyncio.to_thread(adapter.connect, endpoint))
        try:
            return await asyncio.shield(self._connections[pool])  # other requests wait for it too
        except Failure:
            self._connections.pop(pool, None)  # the missing extra may be installed meanwhile
            raise


def _release_request(error: BaseException) -> None:
    """Frees the request, which the error's frames and causes hold, often in a reference cycle."""
    link: BaseException | None = error
    while link:
        link.__traceback__ = None
        link = link.__cause__ or link.__context__
    error.__cause__ = error.__context__ = None
