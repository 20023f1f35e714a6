"""Every tool that comes with the bot, by name."""

from collections.abc import Mapping
from importlib import import_module

from bot.core.tool_names import BY_MODULE
from bot.tools.tool import Tool

TOOLS: Mapping[str, Tool] = {
    tool.name: tool for module in BY_MODULE for tool in import_module(f"bot.tools.{module}").TOOLS
}
