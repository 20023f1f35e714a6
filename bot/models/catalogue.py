"""What is known of a model: the config's word first, then its family's, then safe defaults."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from bot.config.config import Provider
from bot.config.schema.models import Api, Cost, ModelEntry
from bot.models.families import COMMON_EFFORTS, Effort, Family, family_of

_EMBEDDED = Family(context_window=32_768)  # whatever its file is called; more would cost memory


@dataclass(frozen=True, slots=True)
class Compat:
    """Where servers of the OpenAI formats differ."""

    usage_in_stream: bool = True
    max_completion_tokens: bool = False  # instead of `max_tokens`
    cache_key: bool = False  # takes `prompt_cache_key`
    cache_breakpoints: bool = False  # takes `prompt_cache_breakpoint`
    cache_control: bool = False  # caches only when asked to
    reasoning_content: bool = False  # wants that field on every reply
    thought_signatures: bool = False
    thinking_switch: bool = False  # its chat template takes `enable_thinking`


@dataclass(frozen=True, slots=True)
class Model:
    ref: str  # provider/id
    provider: str
    id: str
    context_window: int
    max_tokens: int  # the output limit that we ask for
    binds_reasoning: bool = False  # its requests need a fingerprint
    api: Api = "openai-completions"
    vendor: str = ""  # whose price list applies, if the provider's address does not tell
    efforts: tuple[Effort, ...] = ()  # empty if it cannot be told how hard to think
    adaptive: bool = False  # see `Family`
    cost: Cost | None = None
    compat: Compat = Compat()
    takes_images: bool = False


def describe(provider: Provider, model_id: str, measured_window: int | None = None) -> Model:
    """`measured_window` is what the server says that it has; the config can only ask for less."""
    listed = (entry for entry in provider.models if entry.id == model_id)
    entry = next(listed, None) or ModelEntry(id=model_id)
    embedded = provider.dialect == "embedded"
    family = _EMBEDDED if embedded else family_of(model_id)
    window = min(filter(None, (entry.context_window, measured_window)), default=family.context_window)
    max_tokens = (
        min(entry.max_tokens, window // 2) if entry.max_tokens else min(family.max_tokens, window // 4)
    )
    openrouter = provider.id == "openrouter" or host_of(provider) == "openrouter.ai"
    return Model(
        ref=f"{provider.id}/{model_id}",
        provider=provider.id,
        id=model_id,
        context_window=window,
        max_tokens=max_tokens,
        binds_reasoning=provider.api == "anthropic-messages",
        api=provider.api,
        vendor="openrouter" if openrouter else family.vendor,
        efforts=_efforts(provider, entry, family, openrouter),
        adaptive=family.adaptive,
        cost=entry.cost or (Cost() if embedded else None),
        compat=_compat(provider, entry, family, openrouter),
        takes_images="image" in entry.input
        if "input" in entry.model_fields_set
        else bool(family.vendor) or openrouter,
    )


def host_of(provider: Provider) -> str:
    """With its port, but without any password."""
    return urlsplit(provider.base_url).netloc.rpartition("@")[2]


def _efforts(provider: Provider, entry: ModelEntry, family: Family, openrouter: bool) -> tuple[Effort, ...]:
    declared = entry.compat.supports_reasoning_effort
    if declared is False or entry.reasoning is False:
        return ()
    if family.efforts:
        return family.efforts
    if declared or entry.reasoning or openrouter:  # OpenRouter drops what a model does not take
        can_stop = provider.dialect == "ollama" or provider.api == "anthropic-messages"
        return ("none", *COMMON_EFFORTS) if can_stop else COMMON_EFFORTS
    return ()


def _compat(provider: Provider, entry: ModelEntry, family: Family, openrouter: bool) -> Compat:
    openai = provider.id == "openai" or host_of(provider) == "api.openai.com"
    field = entry.compat.max_tokens_field
    prefers_new_field = (openai or family.vendor == "openai") and provider.dialect != "ollama"
    return Compat(
        usage_in_stream=entry.compat.supports_usage_in_streaming is not False,
        max_completion_tokens=field == "max_completion_tokens" if field else prefers_new_field,
        cache_key=openai,
        cache_breakpoints=openai and family.breakpoints,
        cache_control=openrouter and family.vendor == "anthropic",
        reasoning_content=entry.id.startswith(("deepseek-", "kimi-")) and provider.dialect != "ollama",
        thought_signatures=provider.dialect == "google" or host_of(provider).endswith(".googleapis.com"),
        thinking_switch=provider.dialect == "embedded",
    )
