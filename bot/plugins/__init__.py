"""All that a plugin's author imports. See docs/plugins.md."""

from bot.core.arguments import Arguments
from bot.core.errors import UserError
from bot.core.exposure import Exposure
from bot.plugins.plugin import Cancel, Completion, Outgoing, Plugin
from bot.subagents.caller import Caller
from bot.tools.tool import OutsideTool

__all__ = [
    "Arguments",
    "Caller",
    "Cancel",
    "Completion",
    "Exposure",
    "Outgoing",
    "OutsideTool",
    "Plugin",
    "UserError",
]
