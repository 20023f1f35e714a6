"""Whether the programs of coding agents are there."""

from collections.abc import Iterator

from bot.cli.checks.finding import Finding
from bot.config.config import Config
from bot.config.harnesses import allowed_harnesses


def check_coding_agents(config: Config) -> Iterator[Finding]:
    if not (acp := config.acp).is_on:
        return
    harnesses = allowed_harnesses(acp)
    named = {acp.default_agent, *acp.allowed_agents, *acp.agents}
    named |= {agent.harness for agent in config.agents_by_id.values()}
    if found := [name for name, harness in harnesses.items() if harness.locate()]:
        yield Finding("acp", "ok", f"Coding agents: {', '.join(found)}.")
    elif not harnesses:
        yield Finding("acp", "warning", "No coding agent is allowed.", "Correct acp.allowedAgents.")
    for name, harness in harnesses.items():
        if name not in found and (name in named or not found):
            yield Finding("acp", "warning", harness.absence, harness.remedy)
