"""What the adapters share in putting a reply together from a stream of events."""

import asyncio
import secrets
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from bot.core.entries import Reasoning, Reply, ToolCall, Usage
from bot.models.catalogue import Model
from bot.models.history import parsed_arguments
from bot.models.interface import Ending, Request, Response
from bot.models.wire import Json, from_json, to_json, well_formed

# One table serves all formats, because routers pass on the words of whichever provider is behind them.
_TOOL_CALL_REASONS = ("tool_calls", "tool_call", "tool_use", "function_call")
_FINISH_REASONS: dict[Ending, tuple[str, ...]] = {
    "refused": (
        "content_filter", "content_filtered", "refusal", "guardrail_intervened", "sensitive", "error_toxic",
        "safety", "recitation", "prohibited_content", "blocklist", "spii", "language", "model_armor",
        "image_safety", "image_prohibited_content", "image_recitation",
    ),
    "call_rejected": (
        "function_call_filter", "malformed_function_call", "unexpected_tool_call", "too_many_tool_calls",
        "malformed_tool_use", "schema_enforcement_failed",
    ),
    "cut_short": (
        "length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded",
        "error_limit",
    ),
    "complete": (
        "stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete", "completed", "normal",
        *_TOOL_CALL_REASONS,
    ),
}  # fmt: skip
_TICKS_PER_USD = 10**10  # xAI's unit
_MAX_AMOUNT = 2**53  # of tokens, dollars or ticks; keeps out infinity and what the store cannot hold


@dataclass(slots=True)
class PartialCall:
    """A tool call, as far as it has arrived."""

    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    is_open: bool = False  # its format marks the end of a call, and that mark has not come

    @property
    def is_whole(self) -> bool:
        return not self.is_open and parsed_arguments("".join(self.arguments)) is not None


class Reader(ABC):
    """Collects one streamed reply."""

    def __init__(self) -> None:
        self.text: list[str] = []
        self.calls: list[PartialCall] = []
        self.usage = Usage()
        self.billed_usd: float | None = None
        self.begun = asyncio.Event()
        self.ending: Ending | None = None  # until the final event
        self.reason = ""
        self.refusal: list[str] = []  # the pieces of `text` that the model marked as a refusal

    @abstractmethod
    def read(self, event: Json) -> None:
        """Takes in one event, or raises the `Failure` that it reports."""

    @abstractmethod
    def reasoning(self) -> object:
        """What must go back to the provider with this reply, if anything."""

    def done(self) -> None:  # noqa: B027
        """The stream said `[DONE]`, which only Chat Completions takes for a final event."""

    def finish(self, reason: str, explanation: str = "") -> None:
        """Ends the reply with the provider's finish reason. A later one cannot make a bad ending good."""
        if self.ending in (None, "complete"):
            self.ending, self.reason = ending_of(reason), explanation or reason

    def add_refusal(self, text: str) -> None:
        self.text.append(text)
        self.refusal.append(text)

    def read_bill(self, usage: Json) -> None:
        if (usd := _billed_usd(usage)) is not None:
            self.billed_usd = usd

    def response(self, model: Model, request: Request) -> Response:
        ending, reason = self._checked_ending(model)
        calls, dropped = [], []
        for call in self.calls:
            if ending == "complete" or (ending == "cut_short" and call.is_whole):
                calls.append(call)
            else:
                dropped.append(well_formed(call.name))
        # Providers refuse reasoning that is unfinished, or whose call is missing.
        data = self.reasoning() if ending == "complete" else None
        prefix = request.fingerprint if model.binds_reasoning else ""
        # The trip through JSON removes surrogates.
        reasoning = Reasoning(from_json(to_json({model.api: data})), prefix) if data else None
        reply = Reply(
            text=well_formed("".join(self.text)),
            calls=_with_unique_ids(calls, request) if calls else (),
            reasoning=reasoning,
            model=model.ref,
            usage=self.usage,
            cut_short=ending == "cut_short",
        )
        return Response(reply, ending, well_formed(reason), tuple(dropped), self.billed_usd)

    def _checked_ending(self, model: Model) -> tuple[Ending, str]:
        """The ending and its reason, corrected where the reply itself contradicts the finish reason."""
        if self.refusal:
            return "refused", "".join(self.refusal)
        if self.ending != "complete":
            return self.ending or "unknown", self.reason
        is_at_limit = model.sends_max_tokens and self.usage.output >= model.max_tokens
        if is_at_limit and self.calls and not self.calls[-1].is_whole:
            return "cut_short", self.reason  # some servers say `tool_calls` whenever a call has begun
        if any(call.is_open for call in self.calls):
            return "call_rejected", f"{self.reason}, with an unfinished call"
        if not self.calls and self.reason.lower() in _TOOL_CALL_REASONS:
            return "call_rejected", f"{self.reason}, without a call"
        return "complete", ""


def ending_of(reason: str) -> Ending:
    """What a finish reason means. Of several, as in Gemini's `<reason>: <detail>`, the worst counts."""
    words = [word.strip() for word in reason.lower().split(":")]
    for ending, known in _FINISH_REASONS.items():
        if any(word in known for word in (words[:1] if ending == "complete" else words)):
            return ending
    return "unknown"


def as_text(value: object) -> str:
    """A field that must be a string or empty. Anything else breaks the stream, and is not stored."""
    if isinstance(value, str):
        return value
    if value:
        raise TypeError(f"expected a string, got {type(value).__name__}")
    return ""


def token_count(*values: object) -> int:
    """The first of the values that is a count above zero."""
    return next((int(amount) for amount in map(_amount, values) if amount), 0)


def openai_usage(usage: Json) -> Usage:
    """Reads the usage of either OpenAI format. Both count cached tokens as part of the prompt."""
    prompt = token_count(usage.get("prompt_tokens"), usage.get("input_tokens"))
    output = token_count(usage.get("completion_tokens"), usage.get("output_tokens"))
    if prompt:  # Gemini's and xAI's thinking is billed as output, but shows only in the total
        output = max(output, token_count(usage.get("total_tokens")) - prompt)
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
    read = token_count(
        details.get("cached_tokens"),
        usage.get("prompt_cache_hit_tokens"),  # DeepSeek
        usage.get("cached_tokens"),  # Moonshot, Together
        usage.get("num_cached_tokens"),  # Mistral
        usage.get("cache_read_input_tokens"),  # gateways to Claude
    )
    written = token_count(details.get("cache_write_tokens"), usage.get("cache_creation_input_tokens"))
    return Usage(max(prompt - read - written, 0), output, read, written)


def _billed_usd(usage: Json) -> float | None:
    if (ticks := _amount(usage.get("cost_in_usd_ticks"))) is not None:
        return ticks / _TICKS_PER_USD
    stated = usage.get("cost")
    cost = _amount(stated.get("total_cost") if isinstance(stated, dict) else stated)  # Perplexity itemises
    if cost is None or not usage.get("is_byok"):
        return cost
    # With the user's own key, `cost` is only the router's fee, and the provider behind it bills the rest.
    details = usage.get("cost_details") or {}
    upstream = _amount(details.get("upstream_inference_cost")) or _amount(usage.get("market_cost"))
    return cost + upstream if upstream else None


def _amount(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return value if 0 <= value < _MAX_AMOUNT else None


def _with_unique_ids(calls: list[PartialCall], request: Request) -> tuple[ToolCall, ...]:
    """Some servers give no ids, and some begin every reply at `call_0`."""
    taken = {call.id for entry in request.entries if entry.role == "assistant" for call in entry.calls}
    finished = []
    for call in calls:
        call_id = well_formed(call.id)
        if not call_id or call_id in taken:
            call_id = f"call_{secrets.token_hex(12)}"
        taken.add(call_id)
        arguments = well_formed("".join(call.arguments)).strip()
        if arguments in ("", "null"):  # Groq's Llamas write `null` for none
            arguments = "{}"
        finished.append(ToolCall(call_id, well_formed(call.name), arguments))
    return tuple(finished)
