"""Every command and button, gathered from the modules that declare them, and `/help`."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

from bot.commands import (
    buttons,
    conversation,
    cron,
    network,
    reports,
    runs,
    search,
    subagents,
    threads,
    undo,
    usage,
)
from bot.commands.command import Answer, Call, Command, CommandSet
from storage.transaction import Transaction

commands = CommandSet("This conversation")


@commands.add("help", shell="threadwright --help")
def show_help(tx: Transaction, call: Call) -> Answer:
    """Show what I can do"""
    opening = "Mention me, or send me a DM. I hand slow work to sub-agents, and report back when they finish."
    lines = [opening]
    for topic in dict.fromkeys(it.topic for it in SETS if it.commands):
        in_topic = (command for it in SETS if it.topic == topic for command in it.commands)
        lines += [f"### {topic}", *_lines(in_topic)]
    return Answer("\n".join([*lines, "", "You can also type any of these after mentioning me."]))


def _lines(listed: Iterable[Command]) -> Iterator[str]:
    """A group, or a command with its aliases, takes one line, so that the help fits into one message."""
    for summary, (first, *others) in groupby(listed, _summary):
        names = "".join(f", `{it.name.partition(' ')[2] or f'/{it.name}'}`" for it in others)
        yield f"`/{first.name}`{names} {summary}"


def _summary(command: Command) -> str:
    return GROUPS.get(command.name.partition(" ")[0], command.description)


# In the order of `/help`.
SETS = (
    subagents.commands,
    threads.commands,
    cron.commands,
    runs.commands,
    network.commands,
    search.commands,
    usage.commands,
    undo.commands,
    conversation.commands,
    reports.commands,
    buttons.commands,
    commands,
)
COMMANDS: Mapping[str, Command] = {command.name: command for it in SETS for command in it.commands}
BUTTONS: Mapping[str, Command] = {button.name: button for it in SETS for button in it.buttons}
GROUPS: Mapping[str, str] = {name: about for it in SETS for name, about in it.groups.items()}
