"""Every command, by name."""

from collections.abc import Mapping

from bot.commands import conversation, cron, reports, search, subagents, threads, usage
from bot.commands.command import Answer, Call, Command
from storage.transaction import Transaction

GROUPS = {
    "subagents": "Start, watch and control sub-agents",
    "session": "Limits of this thread's binding",
    "cron": "List and control scheduled jobs",
}


def help_(tx: Transaction, call: Call) -> Answer:
    """Show what I can do"""
    opening = "Mention me, or send me a DM. I hand slow work to sub-agents, and report back when they finish."
    lines = [opening]
    for topic, commands in _TOPICS.items():
        lines += [f"### {topic}", *(f"`/{command.name}` {command.description}" for command in commands)]
    return Answer("\n".join([*lines, "", "You can also type any of these after mentioning me."]))


_TOPICS = {
    "Sub-agents": subagents.COMMANDS,
    "Threads": threads.COMMANDS,
    "Schedules": cron.COMMANDS,
    "Looking back": (*search.COMMANDS, *usage.COMMANDS),
    "This conversation": (*conversation.COMMANDS, *reports.COMMANDS, Command.of("help", help_)),
}
COMMANDS: Mapping[str, Command] = {command.name: command for topic in _TOPICS.values() for command in topic}
