"""`/subagents list`, `spawn`, `kill`, `log`, `info`, `send` and `steer`."""

from discord import app_commands
from discord.ext import commands

from bot.channels.discord.answering import Interaction, completer, respond
from bot.channels.discord.client import Client
from bot.commands import options, subagents
from bot.core.thinking import THINKING_LEVELS

TARGET = "Its number, name or label, or last"
MESSAGE = "What to tell it"

complete_tasks = completer(options.suggest_tasks)


class Subagents(commands.GroupCog, name="subagents", description=subagents.commands.groups["subagents"]):
    """The `/subagents` group."""

    @app_commands.command(name="list", description=subagents.list_tasks.description)
    async def list_tasks(self, interaction: Interaction) -> None:
        await respond(interaction, subagents.list_tasks)

    @app_commands.command(description=subagents.spawn.description)
    @app_commands.describe(
        task="What it should do",
        agent="The agent that does the work",
        model="A model's name or alias",
        thinking="How hard the model thinks",
        label="A short name for it",
        thread="Give it a thread of its own, for follow-ups",
    )
    @app_commands.autocomplete(
        agent=completer(options.suggest_agents), model=completer(options.suggest_models)
    )
    @app_commands.choices(thinking=[app_commands.Choice(name=it, value=it) for it in THINKING_LEVELS])
    async def spawn(
        self,
        interaction: Interaction,
        task: str,
        agent: str | None = None,
        model: str | None = None,
        thinking: str | None = None,
        label: str | None = None,
        thread: bool = False,
    ) -> None:
        await respond(
            interaction,
            subagents.spawn,
            task=task,
            agent=agent,
            model=model,
            thinking=thinking,
            label=label,
            thread=thread,
        )

    @app_commands.command(description=subagents.kill.description)
    @app_commands.describe(target=f"{TARGET}, or all")
    @app_commands.autocomplete(target=completer(options.suggest_tasks_or_all))
    async def kill(self, interaction: Interaction, target: str) -> None:
        await respond(interaction, subagents.kill, target=target)

    @app_commands.command(description=subagents.log.description)
    @app_commands.describe(target=TARGET, limit="How many messages to show", tools="Also show tool calls")
    @app_commands.autocomplete(target=complete_tasks)
    async def log(
        self,
        interaction: Interaction,
        target: str,
        limit: int = subagents.DEFAULT_LOG_ROWS,
        tools: bool = False,
    ) -> None:
        await respond(interaction, subagents.log, target=target, limit=limit, tools=tools)

    @app_commands.command(description=subagents.info.description)
    @app_commands.describe(target=TARGET)
    @app_commands.autocomplete(target=complete_tasks)
    async def info(self, interaction: Interaction, target: str) -> None:
        await respond(interaction, subagents.info, target=target)

    @app_commands.command(description=subagents.send.description)
    @app_commands.describe(target=TARGET, message=MESSAGE)
    @app_commands.autocomplete(target=complete_tasks)
    async def send(self, interaction: Interaction, target: str, message: str) -> None:
        await respond(interaction, subagents.send, target=target, message=message)

    @app_commands.command(description=subagents.steer.description)
    @app_commands.describe(target=TARGET, message=MESSAGE)
    @app_commands.autocomplete(target=complete_tasks)
    async def steer(self, interaction: Interaction, target: str, message: str) -> None:
        await respond(interaction, subagents.steer, target=target, message=message)


async def setup(client: Client) -> None:
    await client.add_cog(Subagents())
