"""What is known of a model: the config's word first, then the provider's, then its family's."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from bot.config.config import Provider
from bot.config.schema.models import Api, Cost, ModelEntry
from bot.models.families import COMMON_EFFORTS, Effort, Family, family_of

ASSUMED_WINDOW = 128_000
MAX_OUTPUT = 64_000  # more would take room from history, and some providers reserve quota or credit for it
_GUESSED_OUTPUT = 32_000  # where a limit must be sent and none is published
_ROOM_WITHOUT_LIMIT = 16_384
_GROQ_OUTPUT = 16_384  # Groq counts the whole limit against the tokens per minute
# Sent no limit, these stop some or all of their models after 2,048 to 8,192 tokens.
_LOW_DEFAULTS = (
    ".baseten.co", ".deepseek.com", ".fireworks.ai", ".groq.com", ".huggingface.co", ".mistral.ai",
    ".together.ai", ".together.xyz",
)  # fmt: skip
_EMBEDDED = Family(context_window=32_768)  # whatever its file is called; more would cost memory
PROGRESS_NOTES_BETA = "thinking-display-updates-2026-08-18"
_WRITES_PROGRESS_NOTES = re.compile(
    r"claude-(fable|mythos-5[.-]\d\b|(opus|sonnet)-5[.-][5-9]\b|[a-z]+-[6-9])"
)
_MISTRAL = re.compile(r"(mi|mini|magi|code|dev|math)stral|(mi|pi|vo)xtral")
# Ollama's own defaults. Its compatible endpoint would set both to 1, whatever the model asks for.
_OLLAMA_SAMPLING = (("temperature", 0.8), ("top_p", 0.9))


@dataclass(frozen=True, slots=True)
class Compat:
    """Where servers of one format differ."""

    usage_in_stream: bool = True
    max_completion_tokens: bool = False  # instead of `max_tokens`
    cache_key: bool = False  # takes `prompt_cache_key`
    cache_breakpoints: bool = False  # takes `prompt_cache_breakpoint`
    cache_control: bool = False  # caches only when asked to
    reasoning_content: bool = False  # wants that field on every reply
    thought_signatures: bool = False
    thinking_switch: bool = False  # its chat template takes `enable_thinking`
    effort_none: bool = False  # takes the effort "none", even for a model that cannot think
    sampling: tuple[tuple[str, float], ...] = ()  # parameters to send, where the server's defaults are bad
    mistral_rules: bool = False  # call ids of nine characters, and no user message right after a result
    kimi_ids: bool = False  # reads a tool's name from the call's id
    progress_notes: bool = False  # can send its notes between calls as the only thinking that has text


@dataclass(frozen=True, slots=True)
class Model:
    ref: str  # provider/id
    provider: str
    id: str
    context_window: int
    max_tokens: int  # the room to keep for the reply, and the output limit if one is sent
    binds_reasoning: bool = False  # its requests need a fingerprint
    api: Api = "openai-completions"
    vendor: str = ""  # whose price list applies, if the provider's address does not tell
    efforts: tuple[Effort, ...] = ()  # empty if it cannot be told how hard to think
    adaptive: bool = False  # see `Family`
    cost: Cost | None = None
    compat: Compat = Compat()
    takes_images: bool = False
    sends_max_tokens: bool = True  # else the provider's default applies
    is_window_known: bool = True


@dataclass(frozen=True, slots=True)
class Limits:
    """What has been found out about a model's limits, in tokens."""

    window: int | None = None
    output: int | None = None
    has_low_default: bool = False  # the provider cuts replies early unless it is sent a limit
    sampling: tuple[tuple[str, float], ...] = ()  # what an Ollama model's Modelfile sets
    thinks: bool = False  # as Ollama says


UNKNOWN = Limits()


def describe(provider: Provider, model_id: str, found: Limits = UNKNOWN) -> Model:
    """Combines the config, what was `found` at the provider, and the model's family. It does no I/O."""
    entry = entry_of(provider, model_id)
    embedded = provider.dialect == "embedded"
    family = _EMBEDDED if embedded else family_of(model_id)
    known_window = _window(provider, entry, found, family)
    window = known_window or ASSUMED_WINDOW
    if entry.max_tokens:
        limit: int | None = min(entry.max_tokens, window // 2)
    else:
        limit = _output_limit(provider, model_id, found, family)
        limit = limit and min(limit, window // 4)
    openrouter = provider.id == "openrouter" or host_of(provider) == "openrouter.ai"
    return Model(
        ref=f"{provider.id}/{model_id}",
        provider=provider.id,
        id=model_id,
        context_window=window,
        max_tokens=limit or max(min(_ROOM_WITHOUT_LIMIT, window // 4), 1),
        sends_max_tokens=limit is not None,
        is_window_known=known_window is not None,
        binds_reasoning=provider.api == "anthropic-messages",
        api=provider.api,
        vendor="openrouter" if openrouter else family.vendor,
        efforts=_efforts(provider, entry, family, openrouter or found.thinks),
        adaptive=family.adaptive,
        cost=entry.cost or (Cost() if is_self_hosted(provider, model_id) else None),
        compat=_compat(provider, entry, family, openrouter, found),
        takes_images="image" in entry.input
        if "input" in entry.model_fields_set
        else bool(family.vendor) or openrouter,
    )


def entry_of(provider: Provider, model_id: str) -> ModelEntry:
    return next((entry for entry in provider.models if entry.id == model_id), None) or ModelEntry(id=model_id)


def is_self_hosted(provider: Provider, model_id: str) -> bool:
    """Whether the embedded server or the user's own Ollama runs it. Ollama passes cloud models on."""
    if provider.dialect != "ollama":
        return provider.dialect == "embedded"
    in_cloud = model_id.lower().endswith((":cloud", "-cloud"))
    return not (in_cloud or f".{urlsplit(provider.base_url).hostname}".endswith(".ollama.com"))


def host_of(provider: Provider) -> str:
    """With its port, but without any password."""
    return urlsplit(provider.base_url).netloc.rpartition("@")[2]


def _window(provider: Provider, entry: ModelEntry, found: Limits, family: Family) -> int | None:
    if is_self_hosted(provider, entry.id):  # it has no more than it was started with, whatever is written
        return min(filter(None, (entry.context_window, found.window)), default=family.context_window)
    if family.vendor == "openai" and found.window and family.context_window:
        # Listings give the sum of input and output, and OpenAI limits the input too.
        return entry.context_window or min(found.window, family.context_window)
    return entry.context_window or found.window or family.context_window


def _output_limit(provider: Provider, model_id: str, found: Limits, family: Family) -> int | None:
    """The limit to send, or None where the provider's default is better than a guess."""
    host = host_of(provider)
    needs_one = (
        provider.api == "anthropic-messages"
        or found.has_low_default
        or host.endswith(_LOW_DEFAULTS)
        or is_self_hosted(provider, model_id)  # a small model that loops would go on past its window
    )
    limit = found.output or family.max_output or (_GUESSED_OUTPUT if needs_one else None)
    return limit and min(limit, _GROQ_OUTPUT if host.endswith(".groq.com") else MAX_OUTPUT)


def _efforts(provider: Provider, entry: ModelEntry, family: Family, takes_effort: bool) -> tuple[Effort, ...]:
    declared = entry.compat.supports_reasoning_effort
    if declared is False or entry.reasoning is False:
        return ()
    if family.efforts:
        return family.efforts
    if declared or entry.reasoning or takes_effort:  # OpenRouter drops what a model does not take
        can_stop = provider.dialect == "ollama" or provider.api == "anthropic-messages"
        return ("none", *COMMON_EFFORTS) if can_stop else COMMON_EFFORTS
    return ()


def _compat(provider: Provider, entry: ModelEntry, family: Family, openrouter: bool, found: Limits) -> Compat:
    openai = provider.id == "openai" or host_of(provider) == "api.openai.com"
    field = entry.compat.max_tokens_field
    prefers_new_field = (openai or family.vendor == "openai") and provider.dialect != "ollama"
    name, ollama = entry.id.lower(), provider.dialect == "ollama"
    # A gateway might drop the header, and then refuse the request or send real thinking.
    has_beta = host_of(provider) == "api.anthropic.com" or any(
        PROGRESS_NOTES_BETA in value for value in provider.headers.values()
    )
    return Compat(
        usage_in_stream=entry.compat.supports_usage_in_streaming is not False,
        max_completion_tokens=field == "max_completion_tokens" if field else prefers_new_field,
        cache_key=openai,
        cache_breakpoints=openai and family.breakpoints,
        cache_control=openrouter and family.vendor == "anthropic",
        reasoning_content=entry.id.startswith(("deepseek-", "kimi-")) and provider.dialect != "ollama",
        thought_signatures=provider.dialect == "google" or host_of(provider).endswith(".googleapis.com"),
        thinking_switch=provider.dialect == "embedded",
        effort_none=ollama and entry.compat.supports_reasoning_effort is not False,
        sampling=(*_OLLAMA_SAMPLING, *found.sampling)
        if ollama and is_self_hosted(provider, entry.id)
        else (),
        mistral_rules=host_of(provider).endswith(".mistral.ai") or bool(_MISTRAL.search(name)),
        kimi_ids="kimi" in name,
        progress_notes=has_beta and bool(_WRITES_PROGRESS_NOTES.search(name)),
    )
