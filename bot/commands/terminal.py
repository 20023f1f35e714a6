"""What the commands need in a terminal, where Discord's menus are missing."""

from bot.commands import conversation
from bot.commands.catalogue import COMMANDS
from bot.commands.command import Answer, Call, Choice, Command
from bot.config.config import Config
from bot.core.routes import is_same_place
from bot.runtime import outcomes
from bot.runtime.inbox import Approach
from storage import runs, tasks
from storage.transaction import Transaction


def _stop_reply(tx: Transaction, call: Call) -> Answer:
    """Unlike `/stop`, it leaves the conversation's sub-agents at work."""
    caller = call.addressed
    if caller.session.depth:
        return conversation.stop_all(tx, call)
    run = runs.live(tx, caller.session.key)
    if not run or not is_same_place(run.route, caller.origin.route):
        return Answer("No reply is being written for this terminal. `/stop` stops everything.")
    outcomes.abandon(tx, caller.config, run, caller.session, "cancelled", "Stopped the reply.")
    return Answer("", is_posted=True)


stop_reply = Command("interrupt", _stop_reply)


def list_commands() -> str:
    rows = (f"| `/{command.name}` | {_description(command)} |" for command in COMMANDS.values())
    return "\n".join(["| Command | What it does |", "|-|-|", *rows])


def complete(tx: Transaction, config: Config, approach: Approach, line: str) -> list[tuple[str, str]]:
    """What could take the place of the line's last word, each with a few words about it."""
    *before, begun = line.split(" ")
    head = "".join(f"{word} " for word in before)
    names = [
        (f"/{command.name}".removeprefix(head), _description(command))
        for command in COMMANDS.values()
        if f"/{command.name}".startswith(line.lower())
    ]
    return names or [
        (_typed_as(tx, choice), "" if choice.shown == choice.value else choice.shown)
        for choice in _choices(tx, config, approach, head)
        if begun.casefold() in choice.shown.casefold()
    ]


def _choices(tx: Transaction, config: Config, approach: Approach, head: str) -> list[Choice]:
    command = next((it for it in COMMANDS.values() if head.lower().startswith(f"/{it.name} ")), None)
    if not command:
        return []
    given = head[len(command.name) + 1 :].split()
    is_flag = given and given[-1].startswith("--")
    wanted = [given[-1][2:]] if is_flag else command.positional[len(given) : len(given) + 1]
    suggest = next((option.hints.suggest for option in command.options if option.name in wanted), None)
    return list(suggest(tx, config, approach)) if suggest else []


def _typed_as(tx: Transaction, choice: Choice) -> str:
    """Discord hides a task's id behind its name. Here the value is seen, so its number reads better."""
    task = tasks.find(tx, choice.value)
    return str(task.number) if task else choice.value


def _description(command: Command) -> str:
    return command.terminal_description or command.description
