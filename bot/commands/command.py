"""What a chat command is: a typed function, with the traits that it declares.

The slash, typed and terminal forms all run the same function, and a button is a command too.
"""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Annotated, NamedTuple, get_args, get_origin

from bot.config.config import Config
from bot.core.channel import Action, Button, File
from bot.core.markdown import escape
from bot.runtime.inbox import Approach
from bot.runtime.services import Services
from bot.subagents.caller import Caller
from storage.transaction import Transaction


class Choice(NamedTuple):
    """A value that is suggested for an option."""

    shown: str
    value: str


Suggest = Callable[[Transaction, Config, Approach], Sequence[Choice]]


@dataclass(frozen=True, slots=True)
class Hints:
    """How to complete and parse an option. It goes into the option's `Annotated`."""

    suggest: Suggest | None = None
    keeps_quotes: bool = False  # when typed, quotes around the whole value are part of it
    is_for_model: bool = False  # a model reads it, so whoever attaches a file expects that to be passed on


@dataclass(frozen=True, slots=True)
class Option:
    """One parameter of a handler, after the first two."""

    name: str
    type: type[str] | type[int] | type[bool]
    required: bool
    hints: Hints

    @classmethod
    def of(cls, parameter: inspect.Parameter) -> "Option":
        kind, hints = parameter.annotation, Hints()
        if get_origin(kind) is Annotated:
            kind, hints = get_args(kind)
        if get_origin(kind):  # `str | None`
            kind = get_args(kind)[0]
        return cls(parameter.name, kind, parameter.default is parameter.empty, hints)


@dataclass(frozen=True, slots=True)
class Call:
    """Who runs a command, and where."""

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
    """What a command returns, for its channel to render."""

    text: str  # for the caller
    notice: str = ""  # for everyone, when something that they share has changed; it replaces `text`
    buttons: Sequence[Button] = ()
    says_more: bool = False  # `text` has something that `notice` lacks, so it stays
    is_posted: bool = False  # the command posts what it did, which replaces `text`
    files: Sequence[File] = ()  # made in memory
    attachments: Sequence[File] = ()  # on disk; only a button's answer has them


# One that is async is given the store in place of a transaction, so that it holds up no writer.
Handler = Callable[..., Answer | Awaitable[Answer]]


class Access(Enum):
    """Who may run a command or press a button. Its handler may ask for more, such as control of a task."""

    OWNERS = auto()  # those of the command users who are owners
    COMMAND_USERS = auto()  # allowed users, narrowed by `commands.allowFrom`
    ALLOWED_USERS = auto()  # whoever may talk to the bot there
    APPROVERS = auto()  # allowed users, and approvers also where they are not allowed
    DM_RECIPIENT = auto()  # allowed users, and anyone to whom the bot has sent the button in a DM


@dataclass(frozen=True)
class Command:
    """A handler and its traits. The handler's docstring is the description that people see."""

    name: str  # such as "subagents kill", or a button's action
    handler: Handler
    access: Access = Access.COMMAND_USERS
    instead: str = ""  # what somebody who is not an owner can use
    shell: str = ""  # what `threadwright agent` advises a script that sends this command
    terminal_description: str = ""  # where the description speaks of threads, which a terminal lacks
    order: Sequence[str] | None = None  # see `positional`

    @property
    def description(self) -> str:
        return inspect.getdoc(self.handler) or ""

    @cached_property
    def options(self) -> list[Option]:
        return [Option.of(it) for it in list(inspect.signature(self.handler).parameters.values())[2:]]

    @property
    def positional(self) -> Sequence[str]:
        """The options that are typed without a `--name`, in their order. By default, all of them."""
        return [option.name for option in self.options] if self.order is None else self.order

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


@dataclass
class CommandSet:
    """Collects one module's commands and buttons, through its two decorators."""

    topic: str = ""  # the heading under which `/help` lists them
    groups: Mapping[str, str] = field(
        default_factory=dict
    )  # descriptions, by the first of a name's two words
    commands: list[Command] = field(default_factory=list)
    buttons: list[Command] = field(default_factory=list)

    def add(
        self,
        name: str,
        *,
        access: Access = Access.COMMAND_USERS,
        instead: str = "",
        shell: str = "",
        terminal_description: str = "",
        positional: Sequence[str] | None = None,
    ) -> Callable[[Handler], Command]:
        """Declare a command. `Command` explains the traits."""

        def declare(handler: Handler) -> Command:
            command = Command(name, handler, access, instead, shell, terminal_description, positional)
            self.commands.append(command)
            return command

        return declare

    def button(
        self, action: Action, *, access: Access = Access.ALLOWED_USERS
    ) -> Callable[[Handler], Command]:
        """Declare what the buttons with this action do. The handler takes the button's `subject`."""

        def declare(handler: Handler) -> Command:
            self.buttons.append(command := Command(action, handler, access))
            return command

        return declare
