"""`/runs`: an owner's view of all work, everywhere."""

from typing import Annotated

from bot.commands import task_views
from bot.commands.command import Access, Answer, Call, Choice, CommandSet, Hints
from bot.config.config import Config
from bot.core.amounts import counted
from bot.core.errors import Refused
from bot.core.routes import LOCAL_ASKER, decode_route, user_id_of
from bot.runtime import overview
from bot.runtime.inbox import Approach
from bot.runtime.overview import ID_LENGTH, WorkView
from bot.subagents.completions import title
from storage.owners import GATEWAY
from storage.tables import Task
from storage.transaction import Transaction

MAX_LISTED = 30

_INSTEAD = "`/subagents list` and `/stop` cover this conversation."

commands = CommandSet("Everywhere", groups={"runs": "See and stop all work, everywhere"})


def suggest_work(tx: Transaction, config: Config, approach: Approach) -> list[Choice]:
    if not config.is_owner(approach.origin(GATEWAY).asker):
        return []
    each = (Choice(f"{it.label or 'A reply'} · {it.id[:ID_LENGTH]}", it.id) for it in overview.all_work(tx))
    return [Choice("all", "all"), *each]


@commands.add("runs list", access=Access.OWNERS, instead=_INSTEAD)
def list_runs(tx: Transaction, call: Call) -> Answer:
    """Show all work in progress (owners)"""
    if call.is_overheard:
        raise Refused("That list names private places. Use the slash command, or ask in a DM.")
    if not (work := overview.all_work(tx)):
        return Answer("Nothing is running anywhere.")
    lines = [_line(it) for it in work[:MAX_LISTED]]
    if len(work) > MAX_LISTED:
        lines.append(f"… and {len(work) - MAX_LISTED} more, which `threadwright runs` shows.")
    return Answer("\n".join([*lines, "-# `/runs stop` takes an id, a person, or `all`."]))


@commands.add("runs stop", access=Access.OWNERS, instead=_INSTEAD)
def stop(tx: Transaction, call: Call, target: Annotated[str, Hints(suggest_work)]) -> Answer:
    """Stop any work, a person's, or all (owners)"""
    stopped = overview.stop(tx, call.caller.config, target, from_place=call.approach.route.place)
    notice = f"{call.person} stopped {stopped.what_here}." if stopped.what_here else ""
    return Answer(stopped.summary, notice, says_more=stopped.what != stopped.what_here)


def _line(work: WorkView) -> str:
    route, asker = decode_route(work.origin.route), work.origin.asker
    facts = (
        title(work.origin) if isinstance(work.origin, Task) else "A reply",
        task_views.without_quote(work.state, 100),
        "" if asker == LOCAL_ASKER else f"<@{user_id_of(asker)}>",
        f"<#{route.target}>" if route.guild else "DM" if route.channel == "discord" else route.channel,
        counted(work.waiting, "waiting message") if work.waiting else "",
        f"`{work.id[:ID_LENGTH]}`",
    )
    return " · ".join(filter(None, facts))
