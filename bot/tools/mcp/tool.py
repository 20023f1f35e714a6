"""A tool that a server describes, and not a typed function."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from bot.core.argument_repair import decode_arguments, repair
from bot.core.errors import UserError
from bot.models.interface import ToolSpec
from bot.subagents.caller import Caller
from bot.tools.tool import Output, OutsideTool

# Takes the server's own name for the tool.
Call = Callable[[str, Caller, dict[str, Any]], Awaitable[Output]]


class SessionExpired(UserError):
    pass


@dataclass(frozen=True, kw_only=True)
class McpTool(OutsideTool):
    """It is never `read_only`: `readOnlyHint` is only the server's word, and a wrong one would act twice."""

    described: ToolSpec
    fences: bool = True
    own_schema: dict[str, Any] = field(default_factory=dict)  # `described` omits some of what it allows

    @property
    def name(self) -> str:
        return self.described.name

    def spec_for(self, caller: Caller) -> ToolSpec:
        return self.described

    def parse(self, written: str) -> dict[str, Any]:
        """The server checks them against its schema."""
        if (arguments := decode_arguments(written)) is None:
            raise UserError("The arguments must be a JSON object.")
        return repair(arguments, self.own_schema)


def absent(name: str, why: str) -> McpTool:
    """Never offered. It is there for `/tools` to explain."""

    async def refuse(caller: Caller, arguments: object) -> NoReturn:
        raise UserError(why)

    return McpTool(refuse, described=ToolSpec(name, "", {}), unavailable=lambda _: why)
