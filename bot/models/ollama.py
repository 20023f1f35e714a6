"""Ollama's real context window. It depends on the machine, and what does not fit is cut without a word."""

import re
import time

from loguru import logger

from bot.config.config import Provider
from bot.models.catalogue import Limits
from bot.models.failures import Failure
from bot.models.listings import Fetch, Listing, as_tokens

COMFORTABLE_WINDOW = 32_000
_TRUSTED_SECONDS = 60  # the warning makes people restart Ollama with another size
_SAMPLING = re.compile(r"^(temperature|top_p) +([0-9](?:\.[0-9]+)?)$", re.MULTILINE)


class OllamaWindow:
    """The window of one model that Ollama runs on its own machine."""

    def __init__(self, model_id: str) -> None:
        self.tokens: int | None = None
        self.sampling: tuple[tuple[str, float], ...] = ()
        self.thinks = False
        self._model_id = model_id
        self._trusted_until = 0.0

    async def measure(self, provider: Provider, fetch: Fetch, *, may_load: bool) -> None:
        if time.monotonic() < self._trusted_until:
            return
        try:
            tokens = await self._of_loaded_model(provider, fetch)
            if tokens is None:
                if not may_load:
                    return
                # Without a prompt, this only loads it.
                await fetch(_url(provider, "generate"), {"model": self._model_id, "stream": False})
                tokens = await self._of_loaded_model(provider, fetch)
            await self._read_settings(provider, fetch)
        except Failure as failure:
            if not may_load:
                return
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

    async def _read_settings(self, provider: Provider, fetch: Fetch) -> None:
        try:
            shown = await fetch(_url(provider, "show"), {"model": self._model_id})
        except Failure:
            return  # Ollama's defaults will do
        if isinstance(shown, dict):
            found = _SAMPLING.findall(str(shown.get("parameters")))
            self.sampling = tuple(sorted((name, float(value)) for name, value in found))
            self.thinks = isinstance(able := shown.get("capabilities"), list) and "thinking" in able

    async def _of_loaded_model(self, provider: Provider, fetch: Fetch) -> int | None:
        wanted = self._model_id.lower()
        match await fetch(_url(provider, "ps"), None):
            case {"models": list(loaded)}:
                for model in loaded:
                    match model:
                        case {"name": str(name), "context_length": int(tokens)}:
                            if name.lower() in (wanted, f"{wanted}:latest"):
                                return tokens
        return None


async def fetch_cloud_listing(provider: Provider, model_id: str, fetch: Fetch) -> Listing:
    """A model in Ollama's cloud is never loaded here, and has the whole window of its architecture."""
    match await fetch(_url(provider, "show"), {"model": model_id}):
        case {"model_info": {"general.architecture": str(architecture)} as info}:
            return {model_id.lower(): Limits(as_tokens(info.get(f"{architecture}.context_length")))}
    return {}


def _url(provider: Provider, endpoint: str) -> str:
    return f"{provider.base_url.removesuffix('/v1')}/api/{endpoint}"
