"""A tool is a typed function. Its docstring and its arguments' types are all that the model is told."""

import inspect
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, get_type_hints

from yarl import URL

from bot.config.config import Config
from bot.core.arguments import Arguments
from bot.core.exposure import Exposure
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
    _: KW_ONLY
    hidden: tuple[str, ...] = ()  # optional arguments that are not offered
    hidden_from: Callable[[Caller], Collection[str]] = lambda _: ()  # more of them, for this caller
    # Why nobody can have it under this config, as `/tools` shows it. Asked at every step: keep it cheap.
    unavailable: Callable[[Config], str | None] = lambda _: None
    brings: Exposure = Exposure.NONE  # what its result, or its error, adds to the session's exposure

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
        return _without(self.hidden, ToolSpec(self.name, description, self.arguments.schema_for_model()))

    def parse(self, written: str) -> Any:
        return self.arguments.parse(written)

    def spec_for(self, caller: Caller) -> ToolSpec:
        return _without(self.hidden_from(caller), self.spec)


def _without(arguments: Collection[str], spec: ToolSpec) -> ToolSpec:
    if not arguments:
        return spec
    shown = {name: it for name, it in spec.parameters["properties"].items() if name not in arguments}
    return ToolSpec(spec.name, spec.description, spec.parameters | {"properties": shown})


@dataclass(frozen=True)
class StoreTool(_Described):
    """Acts only on the store, in the transaction that records its result, so it happens exactly once."""

    function: Callable[[Transaction, Caller, Any], Output]
    goes_last: bool = False  # it must see what the step's other calls did
    # What the asker must confirm if the session holds outside text. It is called only then.
    confirms: Callable[[Transaction, Caller, Any], Question | None] | None = None


@dataclass(frozen=True)
class OutsideTool(_Described):
    """Acts on the world. After a crash it is run again only if it changes nothing."""

    function: Callable[[Caller, Any], Awaitable[Output]]
    read_only: bool = False
    # What a person must allow before this call runs, if anything. It raises if nobody could allow it.
    asks: Callable[[Caller, Any], Awaitable[Question | None]] | None = None
    _: KW_ONLY
    brings: Exposure = Exposure.BOTH  # unless the tool says that it is less
    confirms: Callable[[Caller, Any], Awaitable[Question | None]] | None = None  # as a `StoreTool`'s
    # From its arguments as written and its result, whether this call has brought outside text all the same.
    marks: Callable[[Caller, str, str], bool] | None = None
    fences: bool = False  # it puts what it has read into `as_data` itself, with its own notes after that
    in_order: bool = False  # a step's calls of it run one after another, each once the last has its result
    # From its arguments and its result, the URLs that the model may then open unasked.
    gives_urls: Callable[[Caller, Any, str], Iterable[URL]] | None = None


Tool = StoreTool | OutsideTool
