"""Whether each agent's prompt files reach the model whole."""

from collections.abc import Iterator

from bot.agent.workspace_files import prompt_files
from bot.cli.checks.finding import Finding
from bot.config.config import Config


def check_prompt_files(config: Config) -> Iterator[Finding]:
    for workspace, agent in {it.workspace: it for it in config.agents_by_id.values()}.items():
        for file in prompt_files(config, agent, with_memory=True):
            if file.problem:
                yield Finding("prompt files", "warning", f"{workspace / file.name} {file.problem}.", file.fix)
