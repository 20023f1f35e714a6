"""The three wire formats, and the SDK that carries each."""

from __future__ import annotations

import codecs
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from threading import Lock
from typing import TYPE_CHECKING

from bot.config.clouds import Cloud
from bot.config.config import Provider
from bot.config.schema.models import Api
from bot.models import completions, messages, responses
from bot.models.catalogue import Model
from bot.models.failures import Failure
from bot.models.interface import Request
from bot.models.reader import Reader

if TYPE_CHECKING:
    from bot.models.connection import Connection

_IMPORTING = Lock()  # two providers may connect at once


@dataclass(frozen=True, slots=True)
class Endpoint:
    """What one connection serves. Only a cloud's client is bound to a key."""

    base_url: str
    cloud: Cloud | None = None
    key: str | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class Adapter:
    """One wire format."""

    sdk_module: str
    path: str
    encode: Callable[[Model, Request], object]
    reader: Callable[[], Reader]

    def connect(self, endpoint: Endpoint) -> Connection:
        """Imports the SDK, so call it off the event loop. Nothing is sent."""
        import anyio

        with _IMPORTING:
            sdk = import_module(self.sdk_module)
        # The first request would otherwise load these on the event loop.
        codecs.lookup("idna")
        anyio.run(anyio.sleep, 0)
        try:
            connection: Connection = sdk.SdkConnection(endpoint)
        except Exception as error:
            if endpoint.cloud is None or isinstance(error, Failure):
                raise
            raise Failure(
                "no_key", f'the SDK refused the settings ("{error}")', advice="correct them"
            ) from None
        return connection


ADAPTERS: dict[Api, Adapter] = {
    "openai-completions": Adapter(
        "bot.models.openai_sdk", "/chat/completions", completions.encode, completions.CompletionsReader
    ),
    "openai-responses": Adapter(
        "bot.models.openai_sdk", "/responses", responses.encode, responses.ResponsesReader
    ),
    "anthropic-messages": Adapter(
        "bot.models.anthropic_sdk", "/v1/messages", messages.encode, messages.MessagesReader
    ),
}


def request_headers(provider: Provider, key: str | None) -> dict[str, str]:
    if provider.needs_key and not key:
        raise Failure("no_key")
    headers = {}
    cloud = provider.cloud.name if provider.cloud else None
    if key and provider.api == "anthropic-messages" and cloud in (None, "azure") and not provider.auth_header:
        headers["x-api-key"] = key  # compatible servers all take this one
    elif key and cloud == "azure" and provider.auth_header is None:
        headers["api-key"] = key
    elif key and provider.auth_header is not False:
        headers["Authorization"] = f"Bearer {key}"
    headers |= provider.headers
    # The HTTP library's own complaint about a badly pasted key would quote it.
    if not all(value.isascii() and value.isprintable() for value in headers.values()):
        raise Failure("no_key")
    return headers
