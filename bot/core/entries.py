"""Transcript entries: a conversation in a form that belongs to no provider."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens of one model call. `input` leaves out what was read from or written to the cache."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # as the model wrote them, so perhaps not valid JSON


@dataclass(frozen=True, slots=True)
class Reasoning:
    """What a provider wants sent back with its own reply. Only its adapter reads `data`."""

    data: Any
    prefix: str = ""  # if set, `data` is valid only after a prompt with this fingerprint


@dataclass(frozen=True, slots=True)
class Input:
    """Anything said to the model."""

    text: str
    source: Literal["person", "task", "completion", "runtime", "summary"] = "person"
    images: tuple[str, ...] = ()  # files in the state folder, named for their content
    request: str = ""  # the id of the tree whose run read it
    message_key: str | None = None  # the chat message whose words it holds, in case that is deleted
    role: Literal["user"] = "user"


FaultKind = Literal[
    "cut_text", "cut_call", "empty", "unknown_ending", "call_rejected", "written_call", "declined"
]  # fmt: skip


@dataclass(frozen=True, slots=True)
class Fault:
    """Why a reply is not a complete one."""

    kind: FaultKind
    detail: str = ""  # the provider's words, or the names of the tools concerned


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    calls: tuple[ToolCall, ...] = ()
    reasoning: Reasoning | None = None
    model: str = ""  # provider/id
    usage: Usage = Usage()
    cut_short: bool = False  # the model ran into its output limit
    fault: Fault | None = None
    continues: bool = False  # its text begins with that of the cut reply before it, which it replaces
    estimated_prompt: int = 0  # our estimate of `usage.prompt`
    role: Literal["assistant"] = "assistant"

    @property
    def is_final(self) -> bool:
        """Whether it is a complete answer, with no more to do."""
        return not (self.calls or self.fault)

    def has_fault(self, kind: FaultKind) -> bool:
        return self.fault is not None and self.fault.kind == kind


@dataclass(frozen=True, slots=True)
class ToolResult:
    call_id: str
    name: str
    text: str
    is_error: bool = False
    images: tuple[str, ...] = ()  # as an Input's
    fence: str | None = None  # the name of the one that a model gets it in; "" if `text` has its own
    role: Literal["tool"] = "tool"


Entry = Input | Reply | ToolResult

_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="role")])


def encode(entry: Entry) -> str:
    return _ENTRY.dump_json(entry).decode()


def decode(stored: str) -> Entry:
    return _ENTRY.validate_json(stored)
