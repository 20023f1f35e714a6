"""`threadwright models`: the models that can be chosen, and where each provider's key comes from."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from bot.cli.printing import print_table

if TYPE_CHECKING:
    from bot.config.config import Config, Provider


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["list"], default="list")
    parser.add_argument("--json", action="store_true", help="print the providers too, as JSON")
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> None:
    from bot.config.loading import load_config

    config = load_config(getattr(arguments, "config", None))
    catalogue: dict[str, Any] = {
        "default": config.default_agent.models[0],
        "agents": {agent.id: agent.models for agent in config.agents_by_id.values()},
        "models": [_model(config, ref) for ref in config.known_models],
        "providers": {name: _provider(config, each) for name, each in config.providers.items()},
        "warnings": config.warnings,
    }
    if arguments.json:
        print(config.redact.known(json.dumps(catalogue)))
    else:
        rows = (map(config.redact.known, row) for row in _rows(catalogue))
        print_table(("MODEL", "CONTEXT", "KEY", "KNOWN AS"), rows)


def _model(config: "Config", ref: str) -> dict[str, Any]:
    from bot.models.catalogue import describe

    provider_id, _, model_id = ref.partition("/")
    model = describe(config.providers[provider_id], model_id)
    aliases = (entry.alias for entry in config.agents.defaults.models.values() if entry.alias)
    return {
        "ref": ref,
        "provider": provider_id,
        "id": model_id,
        "aliases": [alias for alias in aliases if config.find_model(alias) == ref],
        "contextWindow": model.context_window,
        "maxTokens": model.max_tokens,
        "input": ["text", "image"] if model.takes_images else ["text"],
        "reasoning": bool(model.efforts),
        "cost": model.cost.model_dump(by_alias=True, exclude_unset=True) if model.cost else None,
    }


def _provider(config: "Config", provider: "Provider") -> dict[str, Any]:
    from bot.config.providers import BUILT_IN
    from bot.config.secret_refs import env_marker
    from bot.core.redaction import REDACTED

    key = config.markers.get((provider.id, "apiKey"))
    if not key and provider.api_key:
        entry = config.models.providers.get(provider.id)
        is_written = (entry and entry.api_key) or provider.id not in BUILT_IN
        key = REDACTED if is_written else env_marker(BUILT_IN[provider.id].key_variable)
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
        yield model["ref"], f"{model['contextWindow']:,}", provider["apiKey"] or otherwise, ", ".join(tags)
