"""`/session idle` and `/session max-age`; `/stop`, `/steer`, `/new`, `/reset`, `/compact` and `/model`."""

from discord import app_commands
from discord.ext import commands

from bot.channels.discord.answering import Interaction, completer, respond
from bot.channels.discord.client import Client
from bot.commands import conversation, options, threads

DURATION = "Such as 30m, 1h30m, 2 days, or off"

complete_durations = completer(threads.suggest_durations)


class Session(commands.GroupCog, name="session", description=threads.commands.groups["session"]):
    """The `/session` group."""

    @app_commands.command(description=threads.idle.description)
    @app_commands.describe(duration=DURATION)
    @app_commands.autocomplete(duration=complete_durations)
    async def idle(self, interaction: Interaction, duration: str | None = None) -> None:
        await respond(interaction, threads.idle, duration=duration)

    @app_commands.command(name="max-age", description=threads.max_age.description)
    @app_commands.describe(duration=DURATION)
    @app_commands.autocomplete(duration=complete_durations)
    async def max_age(self, interaction: Interaction, duration: str | None = None) -> None:
        await respond(interaction, threads.max_age, duration=duration)


class Conversation(commands.Cog):
    """Commands that act on the session that a message here would go to."""

    @app_commands.command(description=conversation.stop.description)
    async def stop(self, interaction: Interaction) -> None:
        await respond(interaction, conversation.stop)

    @app_commands.command(description=conversation.steer.description)
    @app_commands.describe(message="What to tell it")
    async def steer(self, interaction: Interaction, message: str) -> None:
        await respond(interaction, conversation.steer, message=message)

    @app_commands.command(description=conversation.new.description)
    async def new(self, interaction: Interaction) -> None:
        await respond(interaction, conversation.new)

    @app_commands.command(description=conversation.reset.description)
    async def reset(self, interaction: Interaction) -> None:
        await respond(interaction, conversation.reset)

    @app_commands.command(description=conversation.compact.description)
    async def compact(self, interaction: Interaction) -> None:
        await respond(interaction, conversation.compact)

    @app_commands.command(description=conversation.model.description)
    @app_commands.describe(model="A model's name or alias, or default")
    @app_commands.autocomplete(model=completer(options.suggest_models_or_default))
    async def model(self, interaction: Interaction, model: str | None = None) -> None:
        await respond(interaction, conversation.model, model=model)


async def setup(client: Client) -> None:
    await client.add_cog(Session())
    await client.add_cog(Conversation())
