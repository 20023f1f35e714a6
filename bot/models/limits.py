"""Finds out and remembers each model's limits: from its provider, the bundled data and its replies."""

import asyncio
import re
import time
from dataclasses import dataclass, field

from loguru import logger

from bot.config.config import Provider
from bot.models import prices
from bot.models.catalogue import Limits, Model, describe, entry_of, is_self_hosted
from bot.models.failures import Failure
from bot.models.interface import Response
from bot.models.listings import MIN_TOKENS, Fetch, Listing, fetch_listing, limits_in, listing_url
from bot.models.ollama import OllamaWindow, fetch_cloud_listing

FIRST_WAIT_SECONDS = 3  # a slower listing serves later requests
REFRESH_SECONDS = 600  # a server may be restarted with another window
RETRY_SECONDS = 30
_TIMEOUT_SECONDS = 20

_OUTPUT_FIELD = re.compile(r"max_?(completion_?|output_?|new_?)?tokens|output tokens", re.IGNORECASE)
_OTHER_LIMIT = re.compile(r"input|prompt|budget", re.IGNORECASE)
_NUMBER = re.compile(r"(?<![\w.-])\d{4,7}(?![\w-])")


@dataclass(slots=True)
class _Facts:
    """What is known of one model at one address, apart from the provider's listing."""

    ollama: OllamaWindow
    served_window: int | None = None
    bundled_window: asyncio.Future[int | None] | None = None
    accepted_output: int | None = None  # as a refusal named it
    has_low_default: bool = False


@dataclass(slots=True)
class _CachedListing:
    listing: Listing = field(default_factory=dict)
    refresh_at: float = 0
    first_fetch: asyncio.Task[None] | None = None
    first_deadline: float = 0


class ModelLimits:
    """Describes models with all that has been found out so far. That outlasts a reload of the config."""

    def __init__(self) -> None:
        self._facts: dict[tuple[str, str], _Facts] = {}
        self._listings: dict[str, _CachedListing] = {}
        self._fetches: set[asyncio.Task[None]] = set()
        self._described: dict[tuple[str, str], tuple[Provider, Limits, Model]] = {}

    async def close(self) -> None:
        for task in self._fetches:
            task.cancel()
        await asyncio.gather(*self._fetches, return_exceptions=True)

    def model(self, provider: Provider, model_id: str) -> Model:
        found, key = self._found(provider, model_id), (provider.id, model_id)
        described = self._described.get(key)
        if not described or described[0] is not provider or described[1] != found:
            described = self._described[key] = (provider, found, describe(provider, model_id, found))
        return described[2]

    async def look_up(self, provider: Provider, model_id: str, fetch: Fetch, *, may_load: bool) -> Model:
        """Looks up the limits that the config leaves open. Only a model's first request waits for that.

        With `may_load`, Ollama loads the model to tell its window. Only that can raise a passing `Failure`,
        as Ollama would silently cut a request that was planned without it.
        """
        facts, entry = self._facts_of(provider, model_id), entry_of(provider, model_id)
        if is_self_hosted(provider, model_id):
            if provider.dialect == "ollama":
                await facts.ollama.measure(provider, fetch, may_load=may_load)
                facts.served_window = facts.ollama.tokens
        elif not (entry.context_window and entry.max_tokens):
            await self._refresh_listing(provider, model_id, fetch)
            model = self.model(provider, model_id)
            if not model.is_window_known and prices.may_be_listed(model, provider):
                facts.bundled_window = facts.bundled_window or asyncio.ensure_future(
                    asyncio.to_thread(prices.listed_window, model, provider)
                )
                await asyncio.shield(facts.bundled_window)
        return self.model(provider, model_id)

    def note_window(self, provider: Provider, model_id: str, tokens: int) -> None:
        """Records the window that the embedded server was started with."""
        self._facts_of(provider, model_id).served_window = tokens

    def note_response(self, provider: Provider, model: Model, response: Response) -> None:
        """A reply that was sent no limit, and was cut at a small round number, met a low default."""
        written = response.reply.usage.output
        is_round = written % 256 == 0 or written % 1000 == 0  # a full window cuts at any number
        if response.ending == "cut_short" and is_round and 0 < written < model.max_tokens:
            self._facts_of(provider, model.id).has_low_default = True

    def lower_output(self, provider: Provider, model: Model, failure: Failure) -> bool:
        """Adopts the output limit that a refusal names, unless the config sets one; says if it did."""
        message = re.sub(r"(?<=\d),(?=\d{3}\b)", "", failure.message)
        if failure.kind != "rejected" or not _OUTPUT_FIELD.search(message) or _OTHER_LIMIT.search(message):
            return False
        lower = [n for n in map(int, _NUMBER.findall(message)) if MIN_TOKENS <= n < model.max_tokens]
        if not lower or entry_of(provider, model.id).max_tokens:
            return False
        self._facts_of(provider, model.id).accepted_output = max(lower)
        logger.info("{} takes an output limit of at most {} tokens.", model.ref, max(lower))
        return True

    def _facts_of(self, provider: Provider, model_id: str) -> _Facts:
        key = (provider.base_url, model_id)
        if key not in self._facts:
            self._facts[key] = _Facts(OllamaWindow(model_id))
        return self._facts[key]

    def _found(self, provider: Provider, model_id: str) -> Limits:
        facts = self._facts_of(provider, model_id)
        cached = self._listings.get(_cache_key(provider, model_id))
        listed = limits_in(cached.listing if cached else {}, model_id)
        bundled = (
            facts.bundled_window.result() if facts.bundled_window and facts.bundled_window.done() else None
        )
        return Limits(
            facts.served_window or listed.window or bundled,
            facts.accepted_output or listed.output,
            facts.has_low_default,
            facts.ollama.sampling,
            facts.ollama.thinks,
        )

    async def _refresh_listing(self, provider: Provider, model_id: str, fetch: Fetch) -> None:
        if not (key := _cache_key(provider, model_id)):
            return
        cached, now = self._listings.setdefault(key, _CachedListing()), time.monotonic()
        if now >= cached.refresh_at:
            cached.refresh_at = now + REFRESH_SECONDS
            self._fetches.add(task := asyncio.create_task(_fetch(cached, provider, model_id, fetch)))
            task.add_done_callback(self._fetches.discard)
            if not cached.first_fetch:
                cached.first_fetch, cached.first_deadline = task, now + FIRST_WAIT_SECONDS
        if cached.first_fetch and not cached.first_fetch.done() and now < cached.first_deadline:
            await asyncio.wait([cached.first_fetch], timeout=cached.first_deadline - now)


def _cache_key(provider: Provider, model_id: str) -> str:
    """Empty if there is nothing to fetch. Models share a listing that covers them all."""
    if provider.dialect == "ollama":
        return f"{provider.base_url} {model_id}"
    return listing_url(provider, model_id) or ""


async def _fetch(cached: _CachedListing, provider: Provider, model_id: str, fetch: Fetch) -> None:
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            if provider.dialect == "ollama":
                cached.listing = await fetch_cloud_listing(provider, model_id, fetch)
            else:
                cached.listing = await fetch_listing(_cache_key(provider, model_id), fetch)
    except Exception as error:  # the request goes on without it, and reports any fault that matters
        logger.debug("{} listed no limits: {!r}", provider.id, str(error) or type(error).__name__)
        if not isinstance(error, Failure) or error.is_transient:
            cached.refresh_at = time.monotonic() + RETRY_SECONDS
