"""What a reply cost: by the config's prices, else by those that genai-prices bundles."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from bot.config.config import Provider
from bot.config.providers import EMBEDDED
from bot.config.schema.models import Cost
from bot.core.entries import Usage
from bot.models.catalogue import Model
from bot.models.families import makers_name

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

# What a model without a price counts for in the spending limits: as much as the makers' top models.
ASSUMED = Cost.model_construct(input=10, output=50, cache_read=1, cache_write=12.5)


@dataclass(frozen=True, slots=True)
class Price:
    """What a model charges. A price that is not known is assumed, and counts only for the limits."""

    usd: Callable[[Usage], float]
    is_known: bool = True


class Prices:
    """Finds each model's price, and remembers those that had to be looked up."""

    def __init__(self) -> None:
        self._listed: dict[tuple[str, str], asyncio.Future[Callable[[Usage], float] | None]] = {}

    async def of(self, model: Model, provider: Provider) -> Price:
        if model.cost:
            return Price(partial(by_config, model.cost))
        if may_be_listed(model, provider):
            key = (model.ref, provider.base_url)
            if key not in self._listed:
                self._listed[key] = asyncio.create_task(asyncio.to_thread(_listed_price, model, provider))
            if listed := await asyncio.shield(self._listed[key]):
                return Price(listed)
        if provider.id == EMBEDDED:  # with a baseUrl, the name still says that it is the user's own server
            return Price(partial(by_config, Cost()))
        return Price(partial(by_config, ASSUMED), is_known=False)

    async def close(self) -> None:
        await asyncio.gather(*self._listed.values(), return_exceptions=True)


def is_assumed(model: Model, price: Price) -> bool:
    """Whether the limits count the model's replies at `ASSUMED`. OpenRouter states what each one cost."""
    return not price.is_known and model.vendor != "openrouter"


def assumption(ref: str) -> tuple[str, str]:
    """Tells an admin that a model's price is assumed, and how to set it."""
    provider, _, model_id = ref.partition("/")
    entry = f"{{ id: {json.dumps(model_id)}, cost: {{ input: 1, output: 4 }} }}"
    return (
        f"{ref} has no known price, so the spending limits assume ${ASSUMED.input:g} for a million tokens "
        f"read and ${ASSUMED.output:g} for a million written.",
        f"Put its price in models.providers.{provider}.models, as {entry}, or with cost: 0 if it is free.",
    )


def by_config(cost: Cost, usage: Usage) -> float:
    """Cached tokens without a price of their own cost as much as other input."""
    cache_read = cost.cache_read if "cache_read" in cost.model_fields_set else cost.input
    cache_write = cost.cache_write if "cache_write" in cost.model_fields_set else cost.input
    return (
        usage.input * cost.input
        + usage.output * cost.output
        + usage.cache_read * cache_read
        + usage.cache_write * cache_write
    ) / 1_000_000


def may_be_listed(model: Model, provider: Provider) -> bool:
    """genai-prices knows only hosted models, so one on the user's own server never makes us load it."""
    return bool(model.vendor) or provider.base_url.startswith("https:") or provider.needs_key


def listed_window(model: Model, provider: Provider) -> int | None:
    """The window in the bundled data. The first call loads that data, so make it off the event loop."""
    found = _find(model, provider)
    return found.model.context_window if found else None


def _listed_price(model: Model, provider: Provider) -> Callable[[Usage], float] | None:
    import genai_prices

    if not (found := _find(model, provider)):
        return None

    def price(usage: Usage) -> float:
        tokens = genai_prices.Usage(
            input_tokens=usage.prompt,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
        )
        return float(found.model.calc_price(tokens, found.provider).total_price)

    return price


def _find(model: Model, provider: Provider) -> "PriceCalculation | None":
    """By the provider's address, else its name. Behind a proxy, the maker's price is the best estimate."""
    import genai_prices

    usage = genai_prices.Usage(input_tokens=1, output_tokens=1)
    with suppress(LookupError):
        return genai_prices.calc_price(usage, model.id, provider_api_url=provider.base_url)
    named = provider.id if provider.is_built_in else ""
    for seller, name in ((named, model.id), (model.vendor, model.id), (model.vendor, makers_name(model.id))):
        with suppress(LookupError):
            if seller:
                return genai_prices.calc_price(usage, name, provider_id=seller)
    return None
