"""Every command, by name."""

from collections.abc import Mapping

from bot.commands import conversation, reports, subagents, threads
from bot.commands.command import Answer, Call, Command
from storage.transaction import Transaction

GROUPS = {"subagents": "Start, watch and control sub-agents", "session": "Limits of this thread's binding"}


def help_(tx: Transaction, call: Call) -> Answer:
    """Show what I can do"""
    opening = "Mention me, or send me a DM. I hand slow work to sub-agents, and report back when they finish."
    lines = [f"`/{command.name}` {command.description}" for command in COMMANDS.values()]
    closing = f"-# They also work typed after a mention: `{COMMANDS['subagents spawn'].usage}`"
    return Answer("\n".join([opening, "", *lines, closing]))


COMMANDS: Mapping[str, Command] = {
    command.name: command
    for command in (
        *subagents.COMMANDS,
        *threads.COMMANDS,
        *conversation.COMMANDS,
        *reports.COMMANDS,
        Command.of("help", help_),
    )
}
