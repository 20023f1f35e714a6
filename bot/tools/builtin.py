"""Every tool that comes with the bot, by name."""

from collections.abc import Mapping

from bot.tools import delegation, files, messaging, sessions
from bot.tools.tool import Tool

TOOLS: Mapping[str, Tool] = {
    tool.name: tool for family in (delegation, sessions, messaging, files) for tool in family.TOOLS
}
