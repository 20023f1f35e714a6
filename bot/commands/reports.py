"""Commands that only tell how things stand."""

from collections import defaultdict
from collections.abc import Iterator

from bot.commands import task_views
from bot.commands.command import Answer, Call, CommandSet
from bot.core.amounts import counted, dollars, tokens
from bot.core.markdown import escape, shorten
from bot.runtime.status import BotStatus, SessionStatus
from bot.sessions import threads
from bot.sessions.views import SessionView
from bot.tools import policy
from storage.transaction import Transaction

commands = CommandSet("This conversation")


@commands.add("status", shell="threadwright sessions show <key>")
def status(tx: Transaction, call: Call) -> Answer:
    """Show the model, context use, spend and queue"""
    caller, session = call.addressed, call.addressed.session
    if session.harness:
        return Answer(_coding_agent_line(SessionView.load(tx, session)))
    here, bot = SessionStatus.load(tx, call.services, caller), BotStatus.load(tx, call.services, caller)
    name = escape(caller.agent.name)
    who = f"The sub-agent {threads.title_of(tx, session)}" if session.depth else f"**{name}**"
    faults = _fault_lines(bot, only_an_owner_reads=call.caller.is_owner and not call.is_overheard)
    return Answer("\n".join([*_status_lines(who, here, bot), *faults]))


def _coding_agent_line(view: SessionView) -> str:
    state = "idle" if view.activity.is_idle else "working"
    spent = dollars(view.cost.usd, view.cost.unpriced_calls)
    return f"The coding agent **{escape(view.session.harness)}** · {state} · cost {spent}"


def _status_lines(who: str, here: SessionStatus, bot: BotStatus) -> Iterator[str]:
    yield f"{who} · {escape(here.model)}" + (f" · thinking {here.thinking}" if here.thinking else "")
    used, window = here.context_tokens, here.context_window
    assumed = "" if here.is_window_known else ", an assumed window"
    yield f"**Context:** {tokens(used)} of {tokens(window)} tokens ({used / window:.0%}){assumed}"
    yield f"**Used here:** {task_views.usage(here.view.cost)}, without sub-agents"
    today = dollars(bot.usd_today) + (f" of {dollars(bot.usd_per_day)}" if bot.usd_per_day else "")
    yield f"**Today, everywhere:** {today}, with estimates where a cost is not known"
    yield f"**Shell commands:** {escape(here.shell_rules)}"
    activity, at_work = here.view.activity, here.view.unfinished_tasks
    now = (
        activity.waiting or ("idle" if activity.is_idle else "replying"),
        f"{counted(at_work, 'sub-agent')} at work" if at_work else "",
        counted(here.waiting_messages, "waiting message") if here.waiting_messages else "",
    )
    yield f"**Now:** {', '.join(filter(None, now))}"
    slots = f"{bot.running_subagents} of {bot.subagent_slots} sub-agent slots in use"
    workers = f", {counted(bot.workers, 'worker')} alive" if bot.workers else ""
    yield f"-# Everywhere: {slots}, {bot.queued_subagents} queued{workers}"


def _fault_lines(bot: BotStatus, *, only_an_owner_reads: bool) -> Iterator[str]:
    """Yield what is wrong. A config error names files, ids and keys, which are the owners' business."""
    if bot.store_damage:
        yield f"**Store:** {bot.store_damage}"
    if bot.workers == 0:
        from bot.runtime.workers.overseer import NO_WORKER  # needs the postgres extra

        yield f"**Workers:** {NO_WORKER}"
    if error := bot.config_error:
        detail = escape(shorten(error, 600)) if only_an_owner_reads else "An owner can see why, in private."
        yield f"**Config:** the last edit is broken, so the one before it is in force. {detail}"
    if only_an_owner_reads and bot.awaits_restart:
        yield f"**Needs a restart:** {escape(', '.join(bot.awaits_restart))}"


@commands.add("tools")
def tools(tx: Transaction, call: Call) -> Answer:
    """Show which tools the agent has here, and why not the others"""
    caller = call.addressed
    by_rule = defaultdict(list)
    for name, rule in policy.removals(
        caller.config, caller.session, caller.origin, call.services.all_tools()
    ).items():
        by_rule[rule].append(f"`{name}`")
    lines = [f"**Available:** {', '.join(by_rule.pop(None, ['none']))}"]
    lines += [f"**Removed** ({escape(str(rule))}): {', '.join(names)}" for rule, names in by_rule.items()]
    return Answer("\n".join(lines))
