"""`models`: providers and what they serve."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StrictBool, model_validator

from bot.config.schema.base import Amount, LowerName, Name, Positive, Secret, Section, section
from bot.config.schema.ids import DistinctKeys

Api = Literal["openai-completions", "openai-responses", "anthropic-messages"]
WrittenApi = Literal[
    Api,
    "ollama",
    "google-generative-ai",
    "azure-openai-responses",
    "bedrock-converse-stream",
    "google-vertex",
]
CloudName = Literal["azure", "bedrock", "bedrock-mantle", "vertex"]


def web_address(written: str) -> str:
    if not re.fullmatch(r"https?://[^\s/]\S*", written):
        raise ValueError("must be an address that starts with http:// or https://")
    address = urlsplit(written)
    if "@" in address.netloc:
        raise ValueError("must not hold a user or a password; use apiKey or headers")
    try:
        _ = address.port
    except ValueError:
        raise ValueError("has a port that is not a number from 0 to 65535") from None
    return written.rstrip("/")


class Cost(Section):
    """USD per million tokens."""

    input: Amount = 0
    output: Amount = 0
    cache_read: Amount = 0
    cache_write: Amount = 0

    @model_validator(mode="before")
    @classmethod
    def _zero_is_free(cls, written: object) -> object:
        return {"input": 0, "output": 0} if written == 0 and written is not False else written


class Compat(Section):
    """Where a server departs from OpenAI's protocol. None leaves it to the adapter."""

    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    supports_reasoning_effort: StrictBool | None = None
    supports_usage_in_streaming: StrictBool | None = None


class ModelEntry(Section):
    id: Name
    name: str | None = None
    reasoning: StrictBool | None = None
    input: tuple[Literal["text", "image", "audio", "video"], ...] = ("text",)
    context_window: Positive | None = None
    max_tokens: Positive | None = None
    cost: Cost | None = None
    compat: Compat = section()


class ProviderEntry(Section):
    base_url: Annotated[Name, AfterValidator(web_address)] | None = None
    api_key: Secret = None
    api: WrittenApi | None = None
    cloud: CloudName | None = None
    region: Name | None = None
    project: Name | None = None
    headers: dict[str, str] = Field(default_factory=dict, repr=False)
    auth_header: StrictBool | None = None
    timeout_seconds: Amount | None = None
    models: tuple[ModelEntry, ...] = ()


class Models(Section):
    mode: Literal["merge", "replace"] = "merge"
    providers: Annotated[dict[LowerName, ProviderEntry], DistinctKeys] = Field(default_factory=dict)
