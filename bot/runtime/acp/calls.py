"""The tool calls that a coding agent has announced and not yet ended."""

from typing import NamedTuple

from acp import schema

MOST_CALLS = 256
MOST_CHARACTERS = 32_000_000

Update = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate


class _Known(NamedTuple):
    call: schema.ToolCallUpdate
    characters: int  # of all that was said about it


class OpenCalls:
    """An agent may never end a call, which is no fault of the task's. So the stalest are forgotten."""

    def __init__(self) -> None:
        self._known: dict[str, _Known] = {}
        self._characters = 0

    @property
    def kinds(self) -> list[str]:
        return list(dict.fromkeys(it.call.kind or "other" for it in self._known.values()))

    def merged(self, update: Update) -> schema.ToolCallUpdate:
        known = self._known.get(update.tool_call_id)
        call = known.call if known else schema.ToolCallUpdate(tool_call_id=update.tool_call_id)
        return call.model_copy(update={name: value for name, value in update if value is not None})

    def follow(self, update: Update) -> schema.ToolCallUpdate:
        call = self.merged(update)
        characters = self._forget(call.tool_call_id) + len(repr(update))
        if call.status not in ("completed", "failed"):
            self._known[call.tool_call_id] = _Known(call, characters)
            self._characters += characters
        while len(self._known) > MOST_CALLS or self._characters > MOST_CHARACTERS:
            self._forget(next(iter(self._known)))
        return call

    def _forget(self, call_id: str) -> int:
        characters = self._known.pop(call_id).characters if call_id in self._known else 0
        self._characters -= characters
        return characters
