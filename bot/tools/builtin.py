"""Every tool that comes with the bot, by name."""

from collections.abc import Mapping

from bot.tools import cron, delegation, files, memory, messaging, recalling, sessions
from bot.tools.browser import tool as browser
from bot.tools.shell import tools as shell
from bot.tools.tool import Tool
from bot.tools.web import fetch, search

_FAMILIES = (delegation, sessions, recalling, messaging, files, shell, fetch, search, browser, memory, cron)

TOOLS: Mapping[str, Tool] = {tool.name: tool for family in _FAMILIES for tool in family.TOOLS}
