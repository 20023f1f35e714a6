"""Reads the limits that a provider publishes in its list of models."""

from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote

from bot.config.config import Provider
from bot.models.catalogue import UNKNOWN, Limits, host_of
from bot.models.wire import Json

# Requests an address with the provider's key, as a POST if there is a body.
Fetch = Callable[[str, Json | None], Awaitable[Any]]
Listing = dict[str, Limits]  # by model id, in lower case

MIN_TOKENS = 1024  # a smaller figure is a placeholder, or not about a chat model
_MAX_TOKENS = 100_000_000
_ANY_MODEL = "*"

# The first field that is there counts, so what is served comes before what the model could do.
_WINDOW_FIELDS = (
    "loaded_context_length",  # LM Studio
    "meta.n_ctx",  # llama.cpp
    "max_model_len",  # vLLM, SGLang
    "top_provider.context_length",  # OpenRouter
    "max_input_tokens",  # Anthropic
    "context_window",  # Groq
    "context_length",  # Together, Fireworks, Moonshot
    "max_context_length",  # Mistral
)
_OUTPUT_FIELDS = (
    "top_provider.max_completion_tokens",  # OpenRouter
    "max_completion_tokens",  # Groq
    "max_output_tokens",
    "max_tokens",  # Anthropic
)
# Their lists hold no limits, or are not at the address of their chat API.
_WITHOUT_LISTING = ("api.openai.com", ".azure.com", ".googleapis.com", ".amazonaws.com", ".api.aws")


def listing_url(provider: Provider, model_id: str) -> str | None:
    if not provider.base_url or provider.cloud or host_of(provider).endswith(_WITHOUT_LISTING):
        return None
    if provider.api == "anthropic-messages":  # the whole list lacks the aliases
        return f"{provider.base_url}/v1/models/{quote(model_id, safe='')}"
    return f"{provider.base_url}/models"


async def fetch_listing(url: str, fetch: Fetch) -> Listing:
    match document := await fetch(url, None):
        case {"type": "model"}:
            return {_ANY_MODEL: _limits(document)}
        case {"data": [{"owned_by": "llamacpp"} as only]}:  # it answers to any name
            return {_ANY_MODEL: _limits(only)}
        case {"data": [{"owned_by": "organization_owner"}, *_]}:  # LM Studio has the limits in its own API
            entries = _entries(await fetch(url.removesuffix("/v1/models") + "/api/v0/models", None))
            return _by_id([entry for entry in entries if entry.get("loaded_context_length")])
    return _by_id(_entries(document))


def limits_in(listing: Listing, model_id: str) -> Limits:
    name = model_id.lower()
    names = (name, name.rpartition(":")[0], _ANY_MODEL)  # OpenRouter does not list variants such as ":nitro"
    return next((listing[each] for each in names if each in listing), UNKNOWN)


def as_tokens(value: object) -> int | None:
    return value if isinstance(value, int) and MIN_TOKENS <= value <= _MAX_TOKENS else None


def _entries(document: object) -> list[Json]:
    entries = document.get("data") if isinstance(document, dict) else document  # Together sends a bare list
    return [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []


def _by_id(entries: list[Json]) -> Listing:
    return {
        name.lower(): _limits(entry) for entry in entries if isinstance(name := entry.get("id"), str) and name
    }


def _limits(entry: Json) -> Limits:
    return Limits(_first(entry, _WINDOW_FIELDS), _first(entry, _OUTPUT_FIELDS))


def _first(entry: Json, fields: tuple[str, ...]) -> int | None:
    for field in fields:
        value: object = entry
        for key in field.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if tokens := as_tokens(value):
            return tokens
    return None
