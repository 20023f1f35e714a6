"""A model server that the person names. Only that address is ever asked."""

from contextlib import suppress

import aiohttp
from yarl import URL

from bot.cli.setup.dialogue import Dialogue
from bot.cli.setup.draft import Draft, variable_for
from bot.config.providers import BUILT_IN, RESERVED
from bot.core.errors import UserError

PATIENCE = aiohttp.ClientTimeout(total=10)
MOST_LISTED = 20  # of more, the name is quicker to type

_SERVER = ("models", "providers", "server")
_KEY = (*_SERVER, "apiKey")


def use_hosted(dialogue: Dialogue, draft: Draft) -> None:
    names = [name for name, row in BUILT_IN.items() if name not in RESERVED and not row.cloud]
    provider = dialogue.choose("Which provider?", {name: name for name in names})
    row = BUILT_IN[provider]
    key = draft.variables.get(row.key_variable, "").strip()
    if not (key and dialogue.agrees(f"Use the key found in {row.key_variable}?")):
        if not (key := dialogue.ask_secret("Its key")):
            raise UserError("No key was pasted.")
        draft.set_secret(("models", "providers", provider, "apiKey"), key)
    draft.use_model(f"{provider}/{_choose_model(dialogue, row.base_url, key)}")


def use_ollama(dialogue: Dialogue, draft: Draft) -> None:
    url = _base_url(dialogue.ask("Its address", BUILT_IN["ollama"].base_url))
    draft.set(("models", "providers", "ollama", "baseUrl"), url)
    draft.use_model(f"ollama/{_choose_model(dialogue, url, '')}")


def use_server(dialogue: Dialogue, draft: Draft, address: str = "", model_id: str | None = None) -> None:
    url = _base_url(address or dialogue.ask("Its address, such as localhost:1234"))
    found = draft.variables.get(variable_for(_KEY), "") if address else ""
    key = found or dialogue.ask_secret("Its key (Enter if it needs none)")
    model_id = model_id or _choose_model(dialogue, url, key)
    draft.set(_SERVER, {"baseUrl": url})
    if key:
        draft.set_secret(_KEY, key)
    draft.use_model(f"{_SERVER[-1]}/{model_id}")


def _base_url(address: str) -> str:
    with suppress(ValueError):
        url = URL(address if "://" in address else f"http://{address}")
        if url.scheme in ("http", "https") and url.host and not (url.user or url.password):
            return str(url.with_path(url.path.removesuffix("/chat/completions").rstrip("/") or "/v1"))
    raise UserError("That is not a server's address, such as http://localhost:1234/v1.")


def _choose_model(dialogue: Dialogue, url: str, key: str) -> str:
    listed = dialogue.wait("Asking for its models", _served_models(url, key))
    if 0 < len(listed) <= MOST_LISTED:
        return listed[0] if len(listed) == 1 else dialogue.choose("Which one?", {it: it for it in listed})
    if not (model_id := dialogue.ask("The model's name there")):
        raise UserError("The server offers no model to choose; name one.")
    return model_id


async def _served_models(url: str, key: str) -> list[str]:
    """Empty if the server answers without a list, as some do."""
    try:
        async with (
            aiohttp.ClientSession(timeout=PATIENCE, trust_env=url.startswith("https:")) as session,
            session.get(
                f"{url}/models", headers={"Authorization": f"Bearer {key}"} if key else {}
            ) as response,
        ):
            if response.status in (401, 403):
                raise UserError("The server rejected the key." if key else "The server needs a key.")
            ids = [model["id"] for model in (await response.json(content_type=None))["data"]]
    except (aiohttp.ClientError, TimeoutError):
        raise UserError(f"Nothing answers at {url}; check that the server is running.") from None
    except (ValueError, TypeError, KeyError):
        return []
    return [it for it in ids if isinstance(it, str) and it.isprintable()]
