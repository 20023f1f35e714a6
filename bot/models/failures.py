"""Why a request failed, whether to try again, and what to tell the person."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Literal

from bot.config import credentials
from bot.config.config import Provider
from bot.core.markdown import escape, shorten
from bot.core.redaction import REDACTED, Redactor
from bot.models.catalogue import Model, host_of
from bot.models.history import parsed_arguments
from bot.models.interface import Response
from bot.models.wire import to_json, well_formed

Kind = Literal[
    "unreachable", "not_accepting", "silent", "dropped", "not_a_stream", "rate_limited", "overloaded",
    "no_key", "wrong_key", "no_credit", "unknown_model", "overflow", "stale_reasoning", "rejected",
    "not_running", "too_much", "call_rejected", "refused",
]  # fmt: skip

_TRANSIENT: frozenset[Kind] = frozenset(
    ("rate_limited", "overloaded", "dropped", "unreachable", "not_accepting", "silent")
)

_CHECK_ADDRESS = "check that it is running and that models.providers.{provider}.baseUrl is right"
_TRY_LATER = "try again later, or choose another model"
_WORDING: dict[Kind, tuple[str, str]] = {
    "unreachable": ("{host} could not be reached for {ref}", _CHECK_ADDRESS),
    "not_accepting": ("{host} could not be reached in time for {ref}", _CHECK_ADDRESS),
    "not_a_stream": ("{host} did not answer as a model server does", _CHECK_ADDRESS),
    "silent": ("{ref} went silent", "try again, or raise models.providers.{provider}.timeoutSeconds"),
    "dropped": ("{ref} broke off its reply", _TRY_LATER),
    "too_much": ("{ref} went past the limit of {limit}", "ask for less at once, or choose another model"),
    "rate_limited": ("{ref} is rate limited{quote}", _TRY_LATER),
    "overloaded": ("{ref} is overloaded or failing{quote}", _TRY_LATER),
    "no_key": ("{provider} has no usable API key", "set {key_place}"),
    "wrong_key": ("{provider} rejected the API key", "check {key_place}"),  # its words show part of the key
    "no_credit": (
        "the {provider} account is out of credit{quote}",
        "add credit or raise its limit there, or choose another model",
    ),
    "unknown_model": (
        "{provider} does not know the model {id}, or cannot serve it{quote}",
        "check its name and models.providers.{provider}.baseUrl, or choose another model",
    ),
    "overflow": ("the conversation is too long for {ref}{quote}", "start a new session"),
    "stale_reasoning": ("{ref} refused its own earlier reasoning{quote}", "start a new session"),
    "call_rejected": ("{ref} wrote an invalid tool call{quote}", "try again, or choose another model"),
    "refused": ("{ref} declined to answer this{quote}", "rephrase it, or choose another model"),
    "rejected": ("{ref} refused the request{quote}", "check the model's settings, or choose another model"),
}

# Providers agree on neither codes nor statuses, so the text of the error decides where the status cannot.
# The first match wins. A rejected call comes first, because its error may quote whatever the model wrote.
_SIGNS: dict[Kind, tuple[str, ...]] = {
    "call_rejected": (
        r"tool_use_failed|output_parse_failed|tool call validation failed|failed to call a function",  # Groq
        r"(error parsing|failed to (parse|generate)( a valid)?) tool.?call",  # Ollama, llama.cpp, LM Studio
        r"tool call parsing failed|failed to parse input at pos|xml syntax error on line",
        r"malformed_function_call|invalid sequence as part of tooluse",  # Gemini, Bedrock
    ),
    "no_credit": (
        r"insufficient_quota|credit balance is too low|insufficient (credits|balance)|billing_error",
        r"exceeded_current_quota|billing_hard_limit|used all available credits|key limit exceeded",
        r"reached your specified (workspace )?api usage limits|spend_limit_(reached|exceeded)",
    ),
    "rate_limited": (r"rate.?limit|tokens per min|throttl|too many requests",),
    "wrong_key": (
        r"api key not valid|api key expired|api_key_invalid|invalid_api_key|incorrect api key",
        r"authentication_error",
    ),
    "overflow": (
        r"context.length.exceeded|(prompt|input|messages) (is |are )?too long|too_many_prompt_tokens",
        r"maximum (context|prompt|model|allowed input) length|exceed\w* ([\w']+ ){0,3}context",
        r"(greater|longer) than the (model's )?context|context (window|size) (exceeds|has been exceeded)",
        r"context length (is|of) only|context overflow|context_window_exceeded|range of input length",
        r"(input|prompt) token count.{0,40}exceeds|exceeded model token limit|prompt exceeds max length",
        r"reduce the length of the messages|too many input tokens|tokens \+ .?max_new_tokens.? must be",
    ),
    "stale_reasoning": (
        r"invalid .?signature|(corrupted|invalid) thought.signature|invalid_encrypted_content",
        r"blocks in the latest assistant message|without its required",
    ),
    "refused": (
        r"content.?filter(?!_error)|content.(management.)?policy|responsibleaipolicy",
        r"usage (policy|policies|guidelines)|(cyber|bio)_policy|for safety reasons",
        r"requires moderation|moderation_blocked|(input|prompt|content) was flagged|prohibited_content",
        r"data_?inspection_?failed|content exists risk|considered high risk|unsafe or sensitive content",
    ),
    "unknown_model": (
        r"model.not.found|not a valid model|model not exist|invalid_model\b|model identifier is invalid",
    ),
}
_BY_STATUS: dict[int, Kind] = {
    401: "wrong_key", 402: "no_credit", 404: "unknown_model", 408: "overloaded", 413: "overflow",
    429: "rate_limited",
}  # fmt: skip
_REQUEST_FAULT = r"invalid_(request|prompt)|permission_error|not_found_error"  # in an error without a status
_ECHOED_FIELDS = ("failed_generation", "flagged_input", "input")  # not the provider's own words
_SECONDS_BY_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_MAX_RETRY_AFTER = 365 * 86_400  # only so that it can be added to a date
_MAX_ERROR_DEPTH = 6
_QUOTE_LENGTH = 240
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
        return self.kind in _TRANSIENT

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
            "quote": quoted(self.message, (key or "", *secrets)),
        }
        problem, advice = _WORDING[self.kind]
        if self.kind == "unknown_model" and provider.dialect == "ollama":
            advice = "check its name, or run `ollama pull {id}`"
        return problem.format_map(facts), advice.format_map(facts)


def quoted(words: str, secrets: Iterable[str]) -> str:
    """A provider's words as ` ("…")`, to follow a clause: redacted, short, and inert as Discord text.

    Empty if there are no words, or only a web page or a traceback.
    """
    words = Redactor(secrets)(well_formed(words)).strip()
    if words.startswith(("<", "Traceback")) or not (words := shorten(words, _QUOTE_LENGTH).rstrip(".")):
        return ""
    # Our own mark needs no escaping, unless it could become the text of a link.
    inert = re.sub(re.escape(escape(REDACTED)) + r"(?!\s*\()", REDACTED, escape(words))
    return f' ("{inert}")'


def reported(body: object, status: int = 0, headers: Mapping[str, str] = {}) -> Failure:
    """The failure that a provider reports, with a status or, in the middle of a stream, without one."""
    error = body[0] if isinstance(body, list) and body else body  # Gemini wraps it in a list
    if isinstance(error, dict):
        error = error.get("error") or error
    text = to_json(_without_echoes(error)).decode()[:_SEARCHED_LENGTH].lower()
    return Failure(_kind(status or _stated_status(error), text), _words(error), _retry_after(headers, text))


def _stated_status(error: object) -> int:
    stated = [error.get(key) for key in ("status_code", "code", "status")] if isinstance(error, dict) else []
    return next((int(each) for each in map(str, stated) if re.fullmatch(r"[45][0-9][0-9]", each)), 0)


def _without_echoes(error: object, depth: int = 0) -> object:
    """The error without the parts of the conversation that it repeats, which may say anything."""
    if depth > _MAX_ERROR_DEPTH:
        return None
    if isinstance(error, list):
        return [_without_echoes(each, depth + 1) for each in error]
    if isinstance(error, dict):
        return {key: _without_echoes(error[key], depth + 1) for key in error if key not in _ECHOED_FIELDS}
    return error


def _words(error: object, depth: int = 0) -> str:
    """The message of an error. Routers wrap the one of the provider behind them, often as JSON text."""
    if depth > _MAX_ERROR_DEPTH:
        return ""
    match error:
        case str():
            inner = parsed_arguments(error.strip().removeprefix("[").removesuffix("]"))
            return _words(inner, depth + 1) or error
        case [first, *_]:
            return _words(first, depth + 1)
        case {"metadata": {"raw": raw} as metadata} if upstream := _words(raw, depth + 1):  # OpenRouter
            name = metadata.get("provider_name")
            return f"{name}: {upstream}" if name and not upstream.startswith("<") else upstream
        case dict():
            found = (_words(error.get(key), depth + 1) for key in ("message", "error", "detail", "msg"))
            return next(filter(None, found), "")
    return ""


def _kind(status: int, text: str) -> Kind:
    for kind in _possible_kinds(status):
        if re.search("|".join(_SIGNS[kind]), text):
            return kind
    if status in _BY_STATUS:
        return _BY_STATUS[status]
    if 300 <= status < 400:
        return "not_a_stream"
    if 400 <= status < 500 or (not status and re.search(_REQUEST_FAULT, text)):
        return "rejected"
    return "overloaded"


def _possible_kinds(status: int) -> Iterable[Kind]:
    """The kinds that an error's text can show in spite of its status."""
    if status in (401, 402, 408, 429):
        return ("no_credit",)
    if status == 413:
        return ("rate_limited",)  # Groq's limit on tokens per minute
    if status >= 500:
        return ("call_rejected", "rate_limited", "overflow")  # local servers answer 500 for anything
    return [kind for kind in _SIGNS if not (status and kind == "rate_limited")]


def _retry_after(headers: Mapping[str, str], text: str) -> float:
    """The longest wait that the headers ask for, or else the one that the error names, in seconds."""
    waits = [0.0]
    for name, unit in (("retry-after-ms", "ms"), ("retry-after", "s")):
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value := headers.get(name, "").strip()):
            waits.append(float(value) * _SECONDS_BY_UNIT[unit])
    if until := _http_date(headers.get("retry-after", "")):
        now = _http_date(headers.get("date", "")) or datetime.now(UTC)  # our clock may differ from theirs
        waits.append((until - now).total_seconds())
    if not max(waits) and (
        named := re.search(r'(?:"retrydelay":"|(?:try again|retry) in )(\d[\d.hms]*)', text)
    ):
        parts = re.findall(r"(\d{1,9}(?:\.\d{1,9})?)(ms|s|m|h)", named[1])  # such as 1m2.5s
        waits.append(sum(float(number) * _SECONDS_BY_UNIT[unit] for number, unit in parts))
    return min(max(waits), _MAX_RETRY_AFTER)


def _http_date(value: str) -> datetime | None:
    try:
        date = parsedate_to_datetime(value)
    except (OverflowError, ValueError):
        return None
    return date if date.tzinfo else date.replace(tzinfo=UTC)


def _key_place(provider: Provider, key: str | None) -> str:
    if key and key != (provider.api_key and provider.api_key.get_secret_value()):
        return f"the agent's {credentials.FILE_NAME}"
    setting = f"models.providers.{provider.id}.apiKey"
    return f"{provider.key_variable} or {setting}" if provider.key_variable else setting
