"""Speech to text: which models may be used, what they cost, and one attempt with one of them."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, cast

from pydantic import BaseModel, NonNegativeFloat, NonNegativeInt, ValidationError

from bot.config.config import Config, Provider
from bot.config.schema.base import overlaid
from bot.config.schema.media import AudioModelEntry, AudioOptions
from bot.config.schema.models import Cost
from bot.core.errors import UserError
from bot.core.extras import has_extra
from bot.models.adapters import ADAPTERS, Endpoint, request_headers
from bot.models.catalogue import describe, entry_of
from bot.models.failures import Failure
from storage.extras import how_to_install

if TYPE_CHECKING:
    from bot.models.openai_sdk import SdkConnection

# The built-in providers that serve OpenAI's audio API. Azure does too, under each user's own names.
DEFAULT_MODELS = {
    "openai": "gpt-transcribe",
    "groq": "whisper-large-v3-turbo",
    "mistral": "voxtral-mini-latest",
    "openrouter": "openai/whisper-large-v3-turbo",
    "together": "openai/whisper-large-v3",
    "deepinfra": "openai/whisper-large-v3-turbo",
}
DEFAULT_LOCAL_MODEL = "small"  # docs/voice.md says why

MAX_PROVIDER_SECONDS, MAX_LOCAL_SECONDS = 3600, 1200  # of audio
PROVIDER_TIMEOUT, LOCAL_TIMEOUT = 180, 1800
ASSUMED_USD_PER_HOUR = 0.36  # for the spending limits: as much as the dearest listed model

_SETTING = "tools.media.audio"


class TranscriptionError(UserError):
    """There is no transcript. The text says why, and what an admin can do."""

    def __init__(self, sentence: str, *, may_be_billed: bool = False) -> None:
        super().__init__(sentence)
        self.may_be_billed = may_be_billed


@dataclass(frozen=True, slots=True)
class Clip:
    """An audio file that has been measured."""

    data: bytes = field(repr=False)
    format: str
    seconds: float


class AudioUsage(BaseModel, defer_build=True, allow_inf_nan=False):
    """What a provider says that it has billed."""

    seconds: NonNegativeFloat | None = None
    prompt_audio_seconds: NonNegativeFloat | None = None  # Mistral's name for it
    input_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None
    cost: NonNegativeFloat | None = None  # OpenRouter's, in dollars


class Transcription(BaseModel, defer_build=True):
    """A model's answer."""

    text: str
    usage: AudioUsage | None = None


@dataclass(frozen=True, slots=True)
class AudioModel:
    """A model that transcribes. Without a provider, it is a Whisper model on this machine."""

    id: str
    options: AudioOptions
    provider: Provider | None = None
    key: str | None = field(default=None, repr=False)
    problem: str = ""  # why it cannot be used, and what an admin can do

    @property
    def ref(self) -> str:
        return f"{self.provider.id}/{self.id}" if self.provider else f"whisper/{self.id}"

    @property
    def timeout(self) -> float:
        return self.options.timeout_seconds or (PROVIDER_TIMEOUT if self.provider else LOCAL_TIMEOUT)

    @property
    def max_seconds(self) -> int:
        return MAX_PROVIDER_SECONDS if self.provider else MAX_LOCAL_SECONDS


def audio_models(config: Config, agent_id: str, chat_ref: str) -> Sequence[AudioModel]:
    """Returns the models to try in turn, or raises if there is none.

    Unless the config lists some, the only provider is that of `chat_ref`, which gets the words anyway.
    """
    settings = config.tools.media.audio
    if not settings.enabled:
        raise TranscriptionError(f"Transcription is turned off. An admin can set {_SETTING}.enabled to true.")
    entries, chat_provider = list(settings.models), config.providers.get(chat_ref.partition("/")[0])
    if not entries:
        if chat_provider and chat_provider.is_built_in and chat_provider.id in DEFAULT_MODELS:
            entries.append(AudioModelEntry(provider=chat_provider.id))
        if has_extra("voice"):
            entries.append(AudioModelEntry(type="local"))
    if not entries:
        raise TranscriptionError(
            f"No way to transcribe audio is set up. An admin can name a provider in {_SETTING}.models, "
            f'such as [{{ provider: "groq" }}], or use the voice extra: {how_to_install("voice")}.'
        )
    return [_resolve(config, agent_id, entry) for entry in entries]


def _resolve(config: Config, agent_id: str, entry: AudioModelEntry) -> AudioModel:
    options = overlaid(config.tools.media.audio, entry)
    if entry.type != "provider":  # OpenClaw's "cli" keeps audio on the machine, and so does this
        name = entry.model if entry.type == "local" else None
        lack = "" if has_extra("voice") else f"Whisper needs the voice extra; {how_to_install('voice')}."
        return AudioModel(name or DEFAULT_LOCAL_MODEL, options, problem=lack)
    provider = config.providers.get(entry.provider or "")
    if provider and options.base_url:
        provider = replace(provider, base_url=options.base_url, needs_key=False)
    if not provider or not _has_audio_api(provider):
        problem = f"{entry.provider} is not a provider with OpenAI's audio API; correct {_SETTING}.models."
        return AudioModel(entry.model or "", options, problem=problem)
    provider = replace(provider, headers={**provider.headers, **options.headers})
    key, model_id = config.api_key(agent_id, provider.id), entry.model or DEFAULT_MODELS.get(provider.id, "")
    problem = ""
    if not model_id:
        problem = f"{provider.id} has no default for audio; name its model in {_SETTING}.models."
    elif provider.cloud and provider.cloud.problem:
        problem = "; ".join(provider.cloud.problem) + "."
    elif provider.needs_key and not key:
        problem = f"{provider.id} has no API key; set {provider.key_variable}."
    return AudioModel(model_id, options, provider, key, problem)


def _has_audio_api(provider: Provider) -> bool:
    if provider.cloud:
        return provider.cloud.name == "azure" and provider.api != "anthropic-messages"
    return provider.api != "anthropic-messages" and not provider.dialect


def price(model: AudioModel, seconds: float, usage: AudioUsage | None = None) -> float | None:
    """Returns the cost in dollars, or None if it is unknown. It may load the price list, which is slow."""
    provider, usage = model.provider, usage or AudioUsage()
    if provider is None or entry_of(provider, model.id).cost == Cost():
        return 0
    if usage.cost is not None:
        return usage.cost
    if not provider.is_built_in:
        return None
    import genai_prices

    seconds = usage.seconds or usage.prompt_audio_seconds or seconds
    billed = genai_prices.Usage(
        audio_seconds=seconds,
        input_audio_seconds=seconds,
        input_tokens=usage.input_tokens,
        input_audio_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
    )
    with suppress(LookupError):
        # A model that is priced by the token comes to nothing until its tokens are known.
        return float(genai_prices.calc_price(billed, model.id, provider_id=provider.id).total_price) or None
    return None


async def ask_provider(config: Config, model: AudioModel, clip: Clip) -> Transcription:
    """Sends the clip to the model's provider, over a connection of its own."""
    provider, options = model.provider, model.options
    assert provider
    fields: dict[str, str | list[str]] = {"prompt": options.prompt} if options.prompt else {}
    if options.language and model.id.startswith("gpt-transcribe"):
        fields["languages"] = [options.language]
    elif options.language:
        fields["language"] = options.language
    endpoint = Endpoint(provider.base_url, provider.cloud, model.key if provider.cloud else None)
    try:
        headers = request_headers(provider, model.key)
        connection = cast("SdkConnection", await asyncio.to_thread(ADAPTERS[provider.api].connect, endpoint))
        try:
            file = (f"audio.{clip.format}", clip.data)  # its own name is none of the provider's business
            body = await connection.transcribe(model.id, file, fields, headers, model.timeout)
        finally:
            await connection.close()
        return Transcription.model_validate_json(body)
    except ValidationError:
        raise _explained(config, model, Failure("not_a_stream")) from None
    except Failure as failure:
        raise _explained(config, model, failure) from None


def _explained(config: Config, model: AudioModel, failure: Failure) -> TranscriptionError:
    assert model.provider
    if failure.kind == "overflow":  # whose usual words are about a conversation
        failure.kind = "rejected"
    described = describe(model.provider, model.id)
    problem, advice = failure.explain(described, model.provider, model.key, config.secrets)
    if failure.kind == "silent":
        advice = f"try again, or raise {_SETTING}.timeoutSeconds"
    sentence = f"{problem}; {advice.replace('choose another model', f'name another in {_SETTING}.models')}."
    return TranscriptionError(sentence, may_be_billed=failure.kind in ("silent", "dropped", "not_a_stream"))
