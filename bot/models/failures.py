"""Why a request failed, whether to try again, and what to tell the person."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Literal

from bot.config import credentials
from bot.config.config import Provider
from bot.config.providers import BUILT_IN
from bot.models.catalogue import Model, host_of
from bot.models.interface import Response
from bot.models.wire import to_json, well_formed

Kind = Literal[
    "unreachable", "not_accepting", "silent", "dropped", "not_a_stream", "rate_limited", "overloaded",
    "no_key", "wrong_key", "no_credit", "unknown_model", "overflow", "stale_reasoning", "rejected",
    "not_running", "too_much",
]  # fmt: skip

# Waiting for a connection or for a silent stream has already taken long.
RETRIES: dict[Kind, int] = {
    "rate_limited": 5, "overloaded": 3, "dropped": 3, "unreachable": 3, "not_accepting": 1, "silent": 1,
}  # fmt: skip

_CHECK_ADDRESS = "check that it is running and that models.providers.{provider}.baseUrl is right"
_TRY_LATER = "try again in a few minutes, or choose another model"
_WORDING: dict[Kind, tuple[str, str]] = {
    "unreachable": ("{host} could not be reached for {ref}", _CHECK_ADDRESS),
    "not_accepting": ("{host} could not be reached in time for {ref}", _CHECK_ADDRESS),
    "not_a_stream": ("{host} did not answer as a model server does", _CHECK_ADDRESS),
    "silent": ("{ref} went silent", "try again, or raise models.providers.{provider}.timeoutSeconds"),
    "dropped": ("{ref} broke off its reply", _TRY_LATER),
    "too_much": ("{ref} went past the limit of {limit}", "ask for less at once, or choose another model"),
    "rate_limited": ("{ref} is rate limited", _TRY_LATER),
    "overloaded": ("{ref} is overloaded or failing{quote}", _TRY_LATER),
    "no_key": ("{provider} has no usable API key", "set {key_place}"),
    "wrong_key": ("{provider} rejected the API key", "check {key_place}"),
    "no_credit": ("the {provider} account is out of credit", "add credit there, or choose another model"),
    "unknown_model": (
        "{provider} does not know the model {id}",
        "check its name and models.providers.{provider}.baseUrl",
    ),
    "overflow": ("the conversation is too long for {ref}", "start a new session"),
    "stale_reasoning": ("{ref} refused its own earlier reasoning{quote}", "start a new session"),
    "rejected": ("{ref} refused the request{quote}", "check the model's settings, or choose another model"),
}

# Providers agree on neither codes nor statuses, so the text of the error decides where the status cannot.
_SIGNS: dict[Kind, str] = {
    "no_credit": r"insufficient_quota|credit balance is too low|insufficient (credits|balance)|billing_error",
    "rate_limited": r"rate_limit",
    "wrong_key": r"api key not valid|api key expired|api_key_invalid|invalid_api_key|authentication_error",
    "overflow": r"context_length_exceeded|(prompt|input) is too long|maximum (context|prompt) length"
    r"|exceed\w* (\w+ ){0,3}context|input token count.{0,40}exceeds|exceeded model token limit",
    "stale_reasoning": r"invalid .?signature|(corrupted|invalid) thought.signature|invalid_encrypted_content"
    r"|blocks in the latest assistant message|without its required",
    "unknown_model": r"model_not_found|not a valid model|model not exist",
}
_BY_STATUS: dict[int, Kind] = {
    401: "wrong_key", 402: "no_credit", 404: "unknown_model", 408: "overloaded", 409: "overloaded",
    413: "overflow", 429: "rate_limited",
}  # fmt: skip
_QUOTE_LENGTH = 200
_SEARCHED_LENGTH = 8000


@dataclass(eq=False)
class Failure(Exception):
    """One attempt came to nothing."""

    kind: Kind
    message: str = ""  # the provider's own words, which may hold the key
    retry_after: float = 0
    advice: str = ""  # with this, `message` is the problem in our own words
    partial: Response | None = None  # what had arrived, if the response had begun; it may have been billed

    def __str__(self) -> str:
        return self.kind

    @property
    def is_transient(self) -> bool:
        """Whether the same request may succeed later, with nothing changed."""
        return self.kind in RETRIES

    @property
    def may_concern_images(self) -> bool:
        """Servers that take no images say so with a 400, a 404 or a 500."""
        named = self.kind in ("unknown_model", "overloaded") and "image" in self.message.lower()
        return named or self.kind == "rejected"

    def explain(
        self, model: Model, provider: Provider, key: str | None, secrets: Iterable[str]
    ) -> tuple[str, str]:
        """The problem and the next step, as two clauses."""
        if self.advice:
            return self.message, self.advice
        facts = {
            "ref": model.ref,
            "id": model.id,
            "provider": provider.id,
            "limit": self.message,
            "host": host_of(provider),
            "key_place": _key_place(provider, key),
            "quote": _quote(self.message, (key or "", *secrets)),
        }
        problem, advice = _WORDING[self.kind]
        if self.kind == "unknown_model" and provider.dialect == "ollama":
            advice = "check its name, or run `ollama pull {id}`"
        return problem.format_map(facts), advice.format_map(facts)


def reported(body: object, status: int = 0, headers: Mapping[str, str] = {}) -> Failure:
    """The failure that a provider reports, with a status or, in the middle of a stream, without one."""
    error = body[0] if isinstance(body, list) and body else body  # Gemini wraps it in a list
    if isinstance(error, dict):
        error = error.get("error") or error
    message = error
    if isinstance(error, dict):
        message = error.get("message") or error.get("detail") or ""
        if not status and isinstance(error.get("code"), int):
            status = error["code"]
    text = to_json(error).decode()[:_SEARCHED_LENGTH].lower()
    return Failure(_kind(status, text), str(message or ""), _retry_after(headers, text))


def _kind(status: int, text: str) -> Kind:
    sign = next((kind for kind, pattern in _SIGNS.items() if re.search(pattern, text)), None)
    if status in (401, 402, 413, 429) and sign != "no_credit":
        return _BY_STATUS[status]
    if kind := sign or _BY_STATUS.get(status):
        return kind
    if 300 <= status < 400:
        return "not_a_stream"
    if 400 <= status < 500 or (not status and re.search(r"invalid_(request|prompt)|_policy", text)):
        return "rejected"
    return "overloaded"


def _retry_after(headers: Mapping[str, str], text: str) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "")):
            return float(value) * unit
    if in_body := re.search(r'"retrydelay":"(\d+(\.\d+)?)s"', text):  # Gemini's way
        return float(in_body[1])
    try:
        return (parsedate_to_datetime(headers["retry-after"]) - datetime.now(UTC)).total_seconds()
    except (KeyError, TypeError, ValueError):
        return 0


def _key_place(provider: Provider, key: str | None) -> str:
    if key and key != (provider.api_key and provider.api_key.get_secret_value()):
        return f"the agent's {credentials.FILE_NAME}"
    setting = f"models.providers.{provider.id}.apiKey"
    variable = BUILT_IN[provider.id].key_variable if provider.id in BUILT_IN else ""
    return f"{variable} or {setting}" if variable else setting


def _quote(message: str, secrets: Iterable[str]) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        message = message.replace(secret, "[redacted]")
    message = " ".join(well_formed(message).split()).rstrip(".")
    if not message or message.startswith(("<", "Traceback")):
        return ""
    return f' ("{message[:_QUOTE_LENGTH]}{"…" if len(message) > _QUOTE_LENGTH else ""}")'
