"""Slash commands: one for each entry of the catalogue, with the same options."""

from inspect import Parameter, Signature
from typing import Any

import discord
from discord import app_commands
from discord.ext import commands

from bot.channels.discord.answering import answer
from bot.channels.discord.client import Client
from bot.commands.catalogue import COMMANDS, GROUPS
from bot.commands.command import Command, Option, Suggest
from bot.core.markdown import shorten

MOST_CHOICES = 25
LONGEST_CHOICE = 100


class SlashCommands(commands.Cog):
    def __init__(self, client: Client) -> None:
        self._client = client

    async def cog_load(self) -> None:
        groups = {name: app_commands.Group(name=name, description=about) for name, about in GROUPS.items()}
        for command in COMMANDS.values():
            group, _, name = command.name.rpartition(" ")
            (groups[group] if group else self._client.tree).add_command(_slash(self._client, name, command))
        for each in groups.values():
            self._client.tree.add_command(each)


def _slash(client: Client, name: str, command: Command) -> app_commands.Command[Any, ..., None]:
    async def callback(interaction: discord.Interaction, **values: object) -> None:
        given = {name: value for name, value in values.items() if value is not None}
        await answer(client, interaction, command.handler, given)

    # discord.py reads a command's options from its callback's signature.
    first = Parameter("interaction", Parameter.POSITIONAL_OR_KEYWORD)
    vars(callback)["__signature__"] = Signature([first, *map(_parameter, command.options)])
    app_commands.describe(**{option.name: option.about.description for option in command.options})(callback)
    slash: app_commands.Command[Any, ..., None] = app_commands.Command(
        name=name, description=command.description, callback=callback
    )
    for option in command.options:
        if option.about.suggest:
            slash.autocomplete(option.name)(_completer(client, option.about.suggest))
    return slash


def _parameter(option: Option) -> Parameter:
    default = Parameter.empty if option.required else None
    return Parameter(option.name, Parameter.KEYWORD_ONLY, annotation=option.type, default=default)


def _completer(client: Client, suggest: Suggest) -> Any:
    async def complete(interaction: discord.Interaction, typed: str) -> list[app_commands.Choice[str]]:
        approach = client.reception.of_interaction(interaction)
        choices = await client.desk.suggest(approach, suggest, typed) if approach else []
        return [
            app_commands.Choice(name=shorten(shown, LONGEST_CHOICE), value=value)
            for shown, value in choices[:MOST_CHOICES]
            if len(value) <= LONGEST_CHOICE
        ]

    return complete


async def setup(client: Client) -> None:
    await client.add_cog(SlashCommands(client))
