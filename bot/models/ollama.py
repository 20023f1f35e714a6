"""Ollama's real context window. It depends on the machine, and what does not fit is cut without a word."""

import time
from collections.abc import Awaitable, Callable
from typing import Any

from loguru import logger

from bot.models.failures import Failure
from bot.models.wire import Json

# Requests a path of Ollama's own API, as a POST if there is a body.
Fetch = Callable[[str, Json | None], Awaitable[Any]]

COMFORTABLE_WINDOW = 32_000
_TRUSTED_SECONDS = 60  # the warning makes people restart Ollama with another size


class OllamaWindow:
    def __init__(self, model_id: str) -> None:
        self.tokens: int | None = None
        self._model_id = model_id
        self._trusted_until = 0.0

    async def measure(self, fetch: Fetch) -> None:
        if time.monotonic() < self._trusted_until:
            return
        try:
            tokens = await self._of_loaded_model(fetch)
            if tokens is None:
                await fetch("/api/generate", {"model": self._model_id, "stream": False})  # only loads it
                tokens = await self._of_loaded_model(fetch)
        except Failure as failure:
            if failure.is_transient:
                raise
            tokens = None  # a proxy may serve only the chat path, and the chat request explains the rest
        self._trusted_until = time.monotonic() + _TRUSTED_SECONDS
        if tokens and tokens != self.tokens and tokens < COMFORTABLE_WINDOW:
            logger.warning(
                "Ollama gives {} a window of only {} tokens, so it will forget quickly; "
                "restart Ollama with OLLAMA_CONTEXT_LENGTH=64000.",
                self._model_id,
                tokens,
            )
        self.tokens = tokens or self.tokens

    async def _of_loaded_model(self, fetch: Fetch) -> int | None:
        wanted = self._model_id.lower()
        match await fetch("/api/ps", None):
            case {"models": list(loaded)}:
                for model in loaded:
                    match model:
                        case {"name": str(name), "context_length": int(tokens)}:
                            if name.lower() in (wanted, f"{wanted}:latest"):
                                return tokens
        return None
