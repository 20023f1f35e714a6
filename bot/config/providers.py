"""The built-in providers, merged with those of the file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal
from urllib.parse import urlsplit

from pydantic import SecretStr

from bot.config.clouds import Cloud, cloud_named_by, is_in_cloud, locate
from bot.config.problems import Problems
from bot.config.schema.models import Api, CloudName, ModelEntry, Models, ProviderEntry, WrittenApi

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
    is_built_in: bool = False
    key_variable: str = ""
    cloud: Cloud | None = None


@dataclass(frozen=True, slots=True)
class BuiltIn:
    """A provider that is known by its name."""

    api: WrittenApi
    base_url: str
    key_variable: str = ""
    default_model: str = ""
    family: str = ""  # how the ids of its own models start
    cloud: CloudName | None = None  # which then gives the address


_CHAT: Api = "openai-completions"
_AZURE_KEY, _BEDROCK_KEY = "AZURE_OPENAI_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"

# Each default is the maker's current mid-priced model for tool use. The first with a key is chosen.
# A row without a default is never chosen unasked, since its key may be there for another program.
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
    "cerebras": BuiltIn(_CHAT, "https://api.cerebras.ai/v1", "CEREBRAS_API_KEY"),
    "deepinfra": BuiltIn(_CHAT, "https://api.deepinfra.com/v1/openai", "DEEPINFRA_API_KEY"),
    "deepseek": BuiltIn(_CHAT, "https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    "fireworks": BuiltIn(_CHAT, "https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY"),
    "groq": BuiltIn(_CHAT, "https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "huggingface": BuiltIn(_CHAT, "https://router.huggingface.co/v1", "HF_TOKEN"),
    "mistral": BuiltIn(_CHAT, "https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "moonshot": BuiltIn(_CHAT, "https://api.moonshot.ai/v1", "MOONSHOT_API_KEY"),
    "nvidia": BuiltIn(_CHAT, "https://integrate.api.nvidia.com/v1", "NVIDIA_API_KEY"),
    "together": BuiltIn(_CHAT, "https://api.together.xyz/v1", "TOGETHER_API_KEY"),
    "vercel-ai-gateway": BuiltIn(_CHAT, "https://ai-gateway.vercel.sh/v1", "AI_GATEWAY_API_KEY"),
    "xai": BuiltIn(_CHAT, "https://api.x.ai/v1", "XAI_API_KEY"),
    "zai": BuiltIn(_CHAT, "https://api.z.ai/api/paas/v4", "ZAI_API_KEY"),
    "azure-openai-responses": BuiltIn("openai-responses", "", _AZURE_KEY, cloud="azure"),
    "microsoft-foundry": BuiltIn(_CHAT, "", _AZURE_KEY, cloud="azure"),
    "amazon-bedrock": BuiltIn("anthropic-messages", "", _BEDROCK_KEY, cloud="bedrock"),
    "amazon-bedrock-mantle": BuiltIn(_CHAT, "", _BEDROCK_KEY, cloud="bedrock-mantle"),
    "google-vertex": BuiltIn(_CHAT, "", cloud="vertex"),
    "anthropic-vertex": BuiltIn("anthropic-messages", "", cloud="vertex"),
}
# These names keep their format and key at any baseUrl. With one, any other name is a custom provider's.
RESERVED = ("anthropic", "openai", "google", "openrouter", "ollama")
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
        if provider_id not in (*BUILT_IN, EMBEDDED) and not (entry.base_url or cloud_named_by(entry)):
            problems.error(
                ("models", "providers", provider_id, "baseUrl"),
                f"is required, as only {', '.join(BUILT_IN)} and {EMBEDDED} are built in",
            )
    return {provider_id: _provider(provider_id, entry, variables) for provider_id, entry in entries.items()}


def _provider(provider_id: str, entry: ProviderEntry, variables: Mapping[str, str]) -> Provider:
    if provider_id == EMBEDDED and not entry.base_url:
        return _embedded(entry)
    built_in = _row(provider_id, entry)
    written_api = entry.api or built_in.api
    api, base_url = _endpoint(written_api, entry.base_url or built_in.base_url)
    cloud = locate(built_in.cloud, api, provider_id, entry, variables) if built_in.cloud else None
    key = variables.get(built_in.key_variable, "").strip()
    return Provider(
        id=provider_id,
        api=api,
        dialect=_DIALECTS.get(written_api) or _DIALECTS.get(provider_id, ""),
        base_url=cloud.base_url if cloud else base_url,
        api_key=entry.api_key or (SecretStr(key) if key else None),
        # A proxy in the maker's place may need none, and a cloud has other ways to sign in.
        needs_key=bool(built_in.key_variable and built_in.base_url)
        and base_url.startswith(built_in.base_url),
        headers=entry.headers,
        auth_header=entry.auth_header,
        timeout_seconds=entry.timeout_seconds,
        models=entry.models,
        is_built_in=built_in is BUILT_IN.get(provider_id),
        key_variable=built_in.key_variable,
        cloud=cloud,
    )


def _row(provider_id: str, entry: ProviderEntry) -> BuiltIn:
    """The row that gives an entry its defaults."""
    row = BUILT_IN.get(provider_id, _CUSTOM)
    if cloud := cloud_named_by(entry):
        return next(each for each in (row, *BUILT_IN.values()) if each.cloud == cloud)
    if not entry.base_url or provider_id in RESERVED:
        return row
    if row.cloud:
        is_own_host = is_in_cloud(row.cloud, entry.base_url)
    else:
        is_own_host = urlsplit(entry.base_url)[:2] == urlsplit(row.base_url)[:2]
    return replace(_CUSTOM, key_variable=row.key_variable) if is_own_host else _CUSTOM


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
        case "azure-openai-responses":
            return "openai-responses", url
        case "bedrock-converse-stream":
            return "anthropic-messages", url
        case "google-vertex":
            return "openai-completions", url
    return api, url
