"""`threadwright models`: the models that can be chosen, with their limits, prices and keys."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from bot.cli.printing import print_table

if TYPE_CHECKING:
    from bot.config.config import Config, Provider
    from bot.models.catalogue import Model
    from bot.models.prices import Price


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["list"], default="list")
    parser.add_argument("--json", action="store_true", help="print the providers too, as JSON")
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> None:
    import asyncio

    from bot.config.loading import load_config
    from bot.gateway.logs import start_logging
    from bot.models.prices import assumption

    start_logging("silent", str)
    config = load_config(getattr(arguments, "config", None))
    catalogue: dict[str, Any] = {
        "default": config.default_agent.models[0],
        "agents": {agent.id: agent.models for agent in config.agents_by_id.values()},
        "models": asyncio.run(_models(config)),
        "providers": {name: _provider(config, each) for name, each in config.providers.items()},
        "warnings": config.warnings,
    }
    if arguments.json:
        print(config.redact.known(json.dumps(catalogue)))
    else:
        rows = (map(config.redact.known, row) for row in _rows(catalogue))
        print_table(("MODEL", "CONTEXT", "OUTPUT", "$/M IN, OUT", "KEY", "KNOWN AS"), rows)
        for model in catalogue["models"]:
            if model["price"]["source"] == "assumed":
                print("", *map(config.redact.known, assumption(model["ref"])), sep="\n")


async def _models(config: "Config") -> list[dict[str, Any]]:
    import asyncio

    from bot.models.prices import Prices
    from bot.models.transport import Transport

    transport, prices = Transport(config), Prices()
    try:
        models = await asyncio.gather(
            *(transport.look_up(ref, config.default_agent.id) for ref in config.known_models)
        )
    finally:
        await transport.close()
    return [
        _model(config, model, await prices.of(model, config.providers[model.provider])) for model in models
    ]


def _model(config: "Config", model: "Model", price: "Price") -> dict[str, Any]:
    ref = model.ref
    aliases = (entry.alias for entry in config.agents.defaults.models.values() if entry.alias)
    return {
        "ref": ref,
        "provider": model.provider,
        "id": model.id,
        "aliases": [alias for alias in aliases if config.find_model(alias) == ref],
        "contextWindow": model.context_window,
        "isWindowKnown": model.is_window_known,
        "maxTokens": model.max_tokens,
        "sendsMaxTokens": model.sends_max_tokens,
        "input": ["text", "image"] if model.takes_images else ["text"],
        "reasoning": bool(model.efforts),
        "cost": model.cost.model_dump(by_alias=True, exclude_unset=True) if model.cost else None,
        "price": _price(model, price),
    }


def _price(model: "Model", price: "Price") -> dict[str, Any]:
    """Dollars for a million tokens, at the rate for short requests."""
    from bot.core.entries import Usage
    from bot.models.prices import is_assumed

    return {
        "input": round(price.usd(Usage(1000, 0)) * 1000, 6),
        "output": round(price.usd(Usage(0, 1000)) * 1000, 6),
        "source": "known" if price.is_known else "assumed" if is_assumed(model, price) else "billed",
    }


def _provider(config: "Config", provider: "Provider") -> dict[str, Any]:
    from bot.config.secret_refs import env_marker
    from bot.core.redaction import REDACTED

    key = config.markers.get((provider.id, "apiKey"))
    if not key and provider.api_key:
        entry = config.models.providers.get(provider.id)
        is_written = (entry and entry.api_key) or not provider.key_variable
        key = REDACTED if is_written else env_marker(provider.key_variable)
    return {
        "api": provider.api,
        "baseUrl": provider.base_url,
        "apiKey": key,
        "headers": {
            name: config.markers.get((provider.id, "headers", name), REDACTED) for name in provider.headers
        },
        "needsKey": provider.needs_key,
        "agentsWithKey": [name for name in config.agents_by_id if config.api_key(name, provider.id)],
    }


def _rows(catalogue: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    for model in catalogue["models"]:
        provider = catalogue["providers"][model["provider"]]
        otherwise = (
            "auth profile" if provider["agentsWithKey"] else "missing" if provider["needsKey"] else "-"
        )
        tags = ["default"] * (model["ref"] == catalogue["default"]) + model["aliases"]
        price = model["price"]
        yield (
            model["ref"],
            f"{model['contextWindow']:,}" + ("" if model["isWindowKnown"] else " (assumed)"),
            f"{model['maxTokens']:,}" if model["sendsMaxTokens"] else "default",
            f"{price['input']:g}, {price['output']:g}" if price["source"] == "known" else price["source"],
            provider["apiKey"] or otherwise,
            ", ".join(tags),
        )
