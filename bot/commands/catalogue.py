"""Every command, by name."""

from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from itertools import groupby

from bot.commands.command import Answer, Call, Command
from bot.core.command_names import BY_TOPIC
from storage.transaction import Transaction

GROUPS = {
    "subagents": "Start, watch and control sub-agents",
    "session": "Limits of this thread's binding",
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
    """A group takes one line, so that all of the help fits into one message."""
    for name, (first, *others) in groupby(commands, lambda it: it.name.partition(" ")[0]):
        actions = "".join(f", `{it.name.partition(' ')[2]}`" for it in others)
        yield f"`/{first.name}`{actions} {GROUPS.get(name, first.description)}"


_TOPICS: dict[str, list[Command]] = {
    topic: [command for module in modules for command in import_module(f"bot.commands.{module}").COMMANDS]
    for topic, modules in BY_TOPIC.items()
}
_TOPICS["This conversation"].append(Command.of("help", help_))
COMMANDS: Mapping[str, Command] = {command.name: command for topic in _TOPICS.values() for command in topic}
