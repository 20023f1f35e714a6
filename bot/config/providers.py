"""The built-in providers, merged with those of the file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from pydantic import SecretStr

from bot.config.problems import Problems
from bot.config.schema.models import Api, ModelEntry, Models, ProviderEntry, WrittenApi

Dialect = Literal["ollama", "google", "embedded", ""]


@dataclass(frozen=True, slots=True)
class Provider:
    id: str
    api: Api
    dialect: Dialect
    base_url: str  # as that api's SDK takes it
    api_key: SecretStr | None  # agents may have their own: ask `Config.api_key`
    needs_key: bool
    headers: Mapping[str, str] = field(repr=False)
    auth_header: bool | None
    timeout_seconds: float | None
    models: tuple[ModelEntry, ...]


@dataclass(frozen=True, slots=True)
class BuiltIn:
    api: WrittenApi
    base_url: str
    key_variable: str = ""
    default_model: str = ""
    family: str = ""  # how the ids of its own models start


# Each default is the maker's current mid-priced model for tool use. The first with a key is chosen.
BUILT_IN = {
    "anthropic": BuiltIn(
        "anthropic-messages", "https://api.anthropic.com", "ANTHROPIC_API_KEY", "claude-sonnet-5-6", "claude-"
    ),
    "openai": BuiltIn(
        "openai-responses", "https://api.openai.com/v1", "OPENAI_API_KEY", "gpt-6.2-sol", "gpt-"
    ),
    "google": BuiltIn(
        "google-generative-ai",
        "https://generativelanguage.googleapis.com",
        "GEMINI_API_KEY",
        "gemini-4-hydrogen",
        "gemini-",
    ),
    "openrouter": BuiltIn(
        "openai-completions",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        "anthropic/claude-sonnet-5.6",
    ),
    "ollama": BuiltIn("ollama", "http://127.0.0.1:11434"),
}
# Without a baseUrl this is the embedded llama.cpp; with one, a custom provider like any other.
EMBEDDED = "local"
_EMBEDDED_PATIENCE_SECONDS = 1200  # a CPU reads a long prompt for minutes, and requests queue
_CUSTOM = BuiltIn("openai-completions", base_url="")
_DIALECTS: dict[str, Dialect] = {"ollama": "ollama", "google": "google", "google-generative-ai": "google"}


def merge_providers(models: Models, variables: Mapping[str, str], problems: Problems) -> dict[str, Provider]:
    entries = dict(models.providers)
    if models.mode == "merge":
        # Skipping validation spares building a validator for an entry that has only defaults.
        entries = dict.fromkeys([*BUILT_IN, EMBEDDED], ProviderEntry.model_construct()) | entries
    for provider_id, entry in entries.items():
        if provider_id not in (*BUILT_IN, EMBEDDED) and not entry.base_url:
            problems.error(
                ("models", "providers", provider_id, "baseUrl"),
                f"is required, as only {', '.join(BUILT_IN)} and {EMBEDDED} are built in",
            )
    return {provider_id: _provider(provider_id, entry, variables) for provider_id, entry in entries.items()}


def _provider(provider_id: str, entry: ProviderEntry, variables: Mapping[str, str]) -> Provider:
    if provider_id == EMBEDDED and not entry.base_url:
        return _embedded(entry)
    built_in = BUILT_IN.get(provider_id, _CUSTOM)
    written_api = entry.api or built_in.api
    api, base_url = _endpoint(written_api, entry.base_url or built_in.base_url)
    key = variables.get(built_in.key_variable, "").strip()
    return Provider(
        id=provider_id,
        api=api,
        dialect=_DIALECTS.get(written_api) or _DIALECTS.get(provider_id, ""),
        base_url=base_url,
        api_key=entry.api_key or (SecretStr(key) if key else None),
        # A proxy in the maker's place may need none.
        needs_key=bool(built_in.key_variable) and base_url.startswith(built_in.base_url),
        headers=entry.headers,
        auth_header=entry.auth_header,
        timeout_seconds=entry.timeout_seconds,
        models=entry.models,
    )


def _embedded(entry: ProviderEntry) -> Provider:
    return Provider(
        id=EMBEDDED,
        api="openai-completions",
        dialect="embedded",
        base_url="",  # each model's server gets an address and a key when it starts
        api_key=None,
        needs_key=False,
        headers={},
        auth_header=None,
        timeout_seconds=entry.timeout_seconds or _EMBEDDED_PATIENCE_SECONDS,
        models=entry.models,
    )


def _endpoint(api: WrittenApi, url: str) -> tuple[Api, str]:
    match api:
        case "ollama":
            return "openai-completions", url.removesuffix("/v1").removesuffix("/api") + "/v1"
        case "google-generative-ai":
            root = url.removesuffix("/openai").removesuffix("/v1beta").removesuffix("/v1")
            return "openai-completions", root + "/v1beta/openai"
        case "anthropic-messages":
            return api, url.removesuffix("/v1")  # the SDK adds it
    return api, url
