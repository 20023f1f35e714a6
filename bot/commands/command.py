"""A command is a typed function that runs as one transaction. Its signature gives its options."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, get_args, get_origin

from bot.config.config import Config
from bot.core.channel import Button, File
from bot.core.markdown import escape
from bot.runtime.inbox import Approach
from bot.runtime.services import Services
from bot.subagents.caller import Caller
from storage.transaction import Transaction


class Choice(NamedTuple):
    shown: str
    value: str


Suggest = Callable[[Transaction, Config, Approach], Sequence[Choice]]


@dataclass(frozen=True, slots=True)
class About:
    """Goes into an option's `Annotated`."""

    description: str
    suggest: Suggest | None = None
    keeps_quotes: bool = False  # when typed, quotes around the whole value are part of it


@dataclass(frozen=True, slots=True)
class Option:
    name: str
    type: type[str] | type[int] | type[bool]
    required: bool
    about: About


@dataclass(frozen=True, slots=True)
class Call:
    services: Services
    approach: Approach
    caller: Caller  # in a bound thread, the conversation that the bound session belongs to
    addressed: Caller  # the session that a message here would go to
    is_overheard: bool = False  # its answer is posted where others can read it

    @property
    def person(self) -> str:
        return f"**{escape(self.approach.user_name)}**"


@dataclass(frozen=True, slots=True)
class Answer:
    text: str  # for the caller
    notice: str = ""  # for everyone, when something that they share has changed; it replaces `text`
    buttons: Sequence[Button] = ()
    says_more: bool = False  # `text` has something that `notice` lacks, so it stays
    is_posted: bool = False  # the command posts what it did, which replaces `text`
    files: Sequence[File] = ()  # made in memory
    attachments: Sequence[File] = ()  # on disk; only a button's answer has them


# One that is async is given the store in place of a transaction, so that it holds up no writer.
Handler = Callable[..., Answer | Awaitable[Answer]]


@dataclass(frozen=True, slots=True)
class Command:
    name: str  # such as "subagents kill"
    description: str
    handler: Handler
    options: Sequence[Option]
    positional: Sequence[str]  # the options that are typed without a `--name`, in that order

    @classmethod
    def of(cls, name: str, handler: Handler, positional: Sequence[str] | None = None) -> "Command":
        options = []
        for parameter in list(inspect.signature(handler).parameters.values())[2:]:
            kind, about = get_args(parameter.annotation)
            kind = get_args(kind)[0] if get_origin(kind) else kind
            options.append(Option(parameter.name, kind, parameter.default is parameter.empty, about))
        in_order = [option.name for option in options] if positional is None else positional
        return cls(name, inspect.getdoc(handler) or "", handler, options, in_order)

    @property
    def usage(self) -> str:
        required = {option.name for option in self.options if option.required}
        # A word cannot be left out if one that is required comes after it.
        words = [
            f"<{name}>" if required.intersection(self.positional[index:]) else f"[{name}]"
            for index, name in enumerate(self.positional)
        ]
        flags = [f"[--{option.name} …]" for option in self.options if option.name not in self.positional]
        return " ".join([f"/{self.name}", *words, *flags])
