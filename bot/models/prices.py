"""What a reply cost: by the config's prices, else by those that genai-prices bundles."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec, module_from_spec
from typing import Any

from bot.config.config import Provider
from bot.config.schema.models import Cost
from bot.core.entries import Usage
from bot.models.catalogue import Model

# What a model without a price counts for in the spending limits: about the dearest in common use.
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
        if may_be_listed(model, provider.base_url):
            key = (model.ref, provider.base_url)
            if key not in self._listed:
                self._listed[key] = asyncio.create_task(
                    asyncio.to_thread(listed_price, model, provider.base_url)
                )
            if listed := await asyncio.shield(self._listed[key]):
                return Price(listed)
        return Price(partial(by_config, ASSUMED), is_known=False)

    async def close(self) -> None:
        await asyncio.gather(*self._listed.values(), return_exceptions=True)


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


def may_be_listed(model: Model, base_url: str) -> bool:
    """genai-prices knows only https addresses, so a model on this machine never makes us load it."""
    return bool(model.vendor) or base_url.startswith("https:")


def listed_price(model: Model, base_url: str) -> Callable[[Usage], float] | None:
    """Slow: call it once for each model, off the event loop."""
    import genai_prices

    snapshot = genai_prices.data_snapshot.DataSnapshot(_whole_list(), from_auto_update=False)
    lookups: list[tuple[str, str | None, str | None]] = [(model.id, None, base_url)]
    if model.vendor:  # behind a proxy, the maker's price is the best estimate
        lookups += [(model.id, model.vendor, None), (model.id.rpartition("/")[2], model.vendor, None)]
    for model_id, vendor, url in lookups:
        with suppress(LookupError):
            provider, listing = snapshot.find_provider_model(model_id, None, vendor, url)
            break
    else:
        return None
    provider = replace(provider, models=[listing])

    def price(usage: Usage) -> float:
        tokens = genai_prices.Usage(
            input_tokens=usage.prompt,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
        )
        return float(listing.calc_price(tokens, provider).total_price)

    price(Usage(1, 1))  # the first sum imports more modules
    return price


def _whole_list() -> Any:
    """An import would keep all 4 MiB of it, for the sake of one entry."""
    spec = find_spec("genai_prices.data")
    assert spec
    assert spec.loader
    spec.loader.exec_module(data := module_from_spec(spec))
    return data.providers
