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


@dataclass(slots=True)
class PartialCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class Reader(ABC):
    def __init__(self) -> None:
        self.text: list[str] = []
        self.calls: list[PartialCall] = []
        self.usage = Usage()
        self.begun = asyncio.Event()
        self.ending: Ending | None = None  # until the final event

    @abstractmethod
    def read(self, event: Json) -> None:
        """Takes in one event, or raises the `Failure` that it reports."""

    @abstractmethod
    def reasoning(self) -> object:
        """What must go back to the provider with this reply, if anything."""

    def done(self) -> None:  # noqa: B027
        """The stream said `[DONE]`, which only Chat Completions takes for a final event."""

    def response(self, model: Model, request: Request) -> Response:
        cut_short = self.ending == "cut_short"
        calls = self.calls
        if cut_short:
            calls = [call for call in calls if parsed_arguments("".join(call.arguments)) is not None]
        # Providers refuse reasoning that is unfinished, or whose call is missing.
        data = None if cut_short else self.reasoning()
        prefix = request.fingerprint if model.binds_reasoning else ""
        # The trip through JSON removes surrogates.
        reasoning = Reasoning(from_json(to_json({model.api: data})), prefix) if data else None
        reply = Reply(
            text=well_formed("".join(self.text)),
            calls=_with_unique_ids(calls, request) if calls else (),
            reasoning=reasoning,
            model=model.ref,
            usage=self.usage,
            cut_short=cut_short,
        )
        dropped = tuple(well_formed(call.name) for call in self.calls if call not in calls)
        return Response(reply, self.ending or "unknown", dropped_calls=dropped)


def split_usage(prompt: int, output: int, prompt_details: Json | None) -> Usage:
    """OpenAI's formats count cached tokens as part of the prompt."""
    details = prompt_details or {}
    read, written = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
    return Usage(max(prompt - read - written, 0), output, read, written)


def _with_unique_ids(calls: list[PartialCall], request: Request) -> tuple[ToolCall, ...]:
    """Some servers give no ids, and some begin every reply at `call_0`."""
    taken = {call.id for entry in request.entries if entry.role == "assistant" for call in entry.calls}
    finished = []
    for call in calls:
        call_id = well_formed(call.id)
        if not call_id or call_id in taken:
            call_id = f"call_{secrets.token_hex(12)}"
        taken.add(call_id)
        arguments = well_formed("".join(call.arguments)).strip() or "{}"
        finished.append(ToolCall(call_id, well_formed(call.name), arguments))
    return tuple(finished)
