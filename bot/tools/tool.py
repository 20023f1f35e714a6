"""A tool is a typed function. Its docstring and its arguments' types are all that the model is told."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, get_type_hints

from bot.core.arguments import Arguments
from bot.core.questions import Question
from bot.models.interface import ToolSpec
from bot.subagents.caller import Caller
from storage.transaction import Transaction


@dataclass(frozen=True, slots=True)
class Illustrated:
    text: str
    images: tuple[str, ...]  # as `images.keep` has named them


Output = str | dict[str, Any] | Illustrated


@dataclass(frozen=True)
class _Described:
    function: Callable[..., Any]
    hidden: tuple[str, ...] = field(default=(), kw_only=True)  # optional arguments that are not offered

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def arguments(self) -> type[Arguments]:
        declared: type[Arguments] = get_type_hints(self.function)["arguments"]
        return declared

    @cached_property
    def spec(self) -> ToolSpec:
        description = " ".join((inspect.getdoc(self.function) or "").split())
        schema = self.arguments.schema_for_model()
        if self.hidden:
            shown = {name: it for name, it in schema["properties"].items() if name not in self.hidden}
            schema = schema | {"properties": shown}
        return ToolSpec(self.name, description, schema)


@dataclass(frozen=True)
class StoreTool(_Described):
    """Acts only on the store, in the transaction that records its result, so it happens exactly once."""

    function: Callable[[Transaction, Caller, Any], Output]
    goes_last: bool = False  # it must see what the step's other calls did


@dataclass(frozen=True)
class OutsideTool(_Described):
    """Acts on the world. After a crash it is run again only if it changes nothing."""

    function: Callable[[Caller, Any], Awaitable[Output]]
    read_only: bool = False
    # What a person must allow before this call runs, if anything. It raises if nobody could allow it.
    asks: Callable[[Caller, Any], Awaitable[Question | None]] | None = None


Tool = StoreTool | OutsideTool
