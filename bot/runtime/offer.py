"""The tools that a run is offered. They are worked out afresh, as the config and MCP servers can change."""

from collections.abc import Mapping

from bot.core.policy import Stage
from bot.models.interface import ToolSpec
from bot.runtime.journal import StoredJournal
from bot.runtime.services import Services
from bot.subagents.caller import Caller
from bot.tools import policy
from bot.tools.tool import Tool
from storage.tables import Run

Offered = Mapping[str, Tool]


class Offer:
    def __init__(self, services: Services, journal: StoredJournal) -> None:
        self._services = services
        self._journal = journal

    def tools(self) -> dict[str, Tool]:
        tools, journal = self._services.all_tools(), self._journal
        allowed = policy.allowed(self._services.config, journal.session, journal.run, tools)
        return {name: tools[name] for name in allowed}

    async def specs(self) -> list[ToolSpec]:
        await self.start_servers()
        caller = self.caller(self._journal.run, offered := self.tools())
        return [tool.spec_for(caller) for tool in offered.values()]

    async def start_servers(self) -> None:
        await self._services.mcp.start_allowed(self._services.config, self._mcp_rules())

    def caller(self, run: Run, offered: Offered) -> Caller:
        services, session = self._services, self._journal.session
        return Caller(
            services.config,
            session,
            run,
            list(offered),
            run,
            services.channels,
            services.holdings,
            services.store,
            self._mcp_rules(),
            services.read_history,
        )

    def _mcp_rules(self) -> list[Stage]:
        return policy.mcp_rules(self._services.config, self._journal.session, self._journal.run)
