"""Starts each MCP server, as a run would."""

from bot.cli.checks.finding import Finding
from bot.config.config import Config
from bot.core.amounts import counted
from bot.tools.mcp.servers import Servers


async def check_mcp(config: Config) -> list[Finding]:
    servers, findings = Servers(), []
    try:
        for name, server in {it: servers.started(config, it) for it in config.mcp.enabled_servers}.items():
            await server.settled()
            if server.problem:
                fix = f"Correct mcp.servers.{name}, or set its enabled to false."
                findings.append(
                    Finding("mcp", "error", f"The MCP server {name} is down: {server.problem}", fix)
                )
                continue
            findings.append(
                Finding("mcp", "ok", f"The MCP server {name} has {counted(len(server.tools), 'tool')}.")
            )
            findings += [
                Finding("mcp", "warning", f"{tool.name} is left out: {why}.")
                for tool in server.tools.values()
                if (why := tool.unavailable(config))
            ]
    finally:
        await servers.close()
    return findings
