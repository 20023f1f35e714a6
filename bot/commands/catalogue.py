"""Every command, by name."""

from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from itertools import groupby

from bot.commands.command import Answer, Call, Command
from bot.core.command_names import BY_TOPIC
from storage.transaction import Transaction

GROUPS = {
    "subagents": "Start, watch and control sub-agents",
    "session": "Set how long a sub-agent stays in this thread",
    "cron": "List and control scheduled jobs",
    "runs": "See and stop all work, everywhere",
    "network": "List, allow and revoke the sites that I may open here",
}


def help_(tx: Transaction, call: Call) -> Answer:
    """Show what I can do"""
    opening = "Mention me, or send me a DM. I hand slow work to sub-agents, and report back when they finish."
    lines = [opening]
    for topic, commands in _TOPICS.items():
        lines += [f"### {topic}", *_lines(commands)]
    return Answer("\n".join([*lines, "", "You can also type any of these after mentioning me."]))


def _lines(commands: Iterable[Command]) -> Iterator[str]:
    """A group, or a command with its aliases, takes one line, so that the help fits into one message."""
    for summary, (first, *others) in groupby(commands, _summary):
        names = "".join(f", `{it.name.partition(' ')[2] or f'/{it.name}'}`" for it in others)
        yield f"`/{first.name}`{names} {summary}"


def _summary(command: Command) -> str:
    return GROUPS.get(command.name.partition(" ")[0], command.description)


_TOPICS: dict[str, list[Command]] = {
    topic: [command for module in modules for command in import_module(f"bot.commands.{module}").COMMANDS]
    for topic, modules in BY_TOPIC.items()
}
_TOPICS["This conversation"].append(Command.of("help", help_))
COMMANDS: Mapping[str, Command] = {command.name: command for topic in _TOPICS.values() for command in topic}
