"""Commands that only tell how things stand."""

from collections import defaultdict
from collections.abc import Iterator

from bot.commands import task_views
from bot.commands.command import Answer, Call, CommandSet
from bot.core.amounts import counted, dollars, tokens
from bot.core.entries import Reply
from bot.core.markdown import escape, shorten
from bot.host import sandbox
from bot.sessions import history, threads
from bot.sessions.approvals.wording import WAITING
from bot.sessions.choices import models_of, thinking_of
from bot.tools import policy
from bot.tools.shell import rules
from storage import approvals, mail, runs, spend, tasks, transcripts
from storage.transaction import Transaction

commands = CommandSet("This conversation")


@commands.add("status", shell="threadwright sessions show <key>")
def status(tx: Transaction, call: Call) -> Answer:
    """Show the model, context use, spend and queue"""
    caller = call.addressed
    config, session, agent = caller.config, caller.session, caller.agent
    if session.harness:
        cost, state = (
            runs.cost_of_session(tx, session.key),
            "working" if runs.live(tx, session.key) else "idle",
        )
        spent = dollars(cost.usd, cost.unpriced_calls)
        return Answer(f"The coding agent **{escape(session.harness)}** · {state} · cost {spent}")
    model, thinking = call.services.models.model(models_of(config, session)[0]), thinking_of(config, session)
    kept = history.newest_first(tx, session.id, transcripts.get(tx, session.id).kept_from)
    context = next(
        filter(None, (it.usage.prompt + it.usage.output for it in kept if isinstance(it, Reply))), 0
    )
    window = model.context_window
    today = spend.usd_today(tx, spend.WHOLE_BOT, caller.origin.asker)[0]
    limit = config.agents.defaults.budget.usd_per_day
    waiting = sum(letter.kind != "completion" for letter in mail.unread(tx, session.key))
    at_work = len(tasks.unfinished_children(tx, session.key))
    here = (
        _activity(tx, session.key),
        f"{counted(at_work, 'sub-agent')} at work" if at_work else "",
        counted(waiting, "waiting message") if waiting else "",
    )
    load, slots = runs.load(tx), config.agents.defaults.subagents.max_concurrent
    commands = rules.summary(config, agent, session.key, sandbox.known_fault(call.services.holdings))
    who = f"The sub-agent {threads.title_of(tx, session)}" if session.depth else f"**{escape(agent.name)}**"
    lines = (
        f"{who} · {escape(model.ref)}" + (f" · thinking {thinking}" if thinking else ""),
        f"**Context:** {tokens(context)} of {tokens(window)} tokens ({context / window:.0%})"
        + ("" if model.is_window_known else ", an assumed window"),
        f"**Used here:** {task_views.usage(runs.cost_of_session(tx, session.key))}, without sub-agents",
        f"**Today, everywhere:** {dollars(today)}"
        + (f" of {dollars(limit)}" if limit else "")
        + ", with estimates where a cost is not known",
        f"**Shell commands:** {escape(commands)}",
        f"**Now:** {', '.join(filter(None, here))}",
        f"-# Everywhere: {load.get(('subagent', 'running'), 0)} of {slots} sub-agent slots in use, "
        f"{load.get(('subagent', 'queued'), 0)} queued"
        + (f", {counted(workers, 'worker')} alive" if (workers := call.services.workers) else ""),
    )
    return Answer("\n".join([*lines, *_store_notes(call), *_worker_notes(call), *_config_notes(call)]))


def _activity(tx: Transaction, session_key: str) -> str:
    if reason := runs.wait_reason(tx, session_key):
        return f"waiting, because {reason}"
    if approvals.open_in(tx, session_key):
        return WAITING
    return "replying" if runs.live(tx, session_key) else "idle"


def _store_notes(call: Call) -> Iterator[str]:
    if damage := call.services.store.condition.damage:
        yield f"**Store:** {damage}"


def _worker_notes(call: Call) -> Iterator[str]:
    if call.services.workers == 0:
        from bot.runtime.workers.overseer import NO_WORKER  # needs the postgres extra

        yield f"**Workers:** {NO_WORKER}"


def _config_notes(call: Call) -> Iterator[str]:
    """An error names files, ids and keys, which are the owners' business."""
    only_an_owner_reads = call.caller.is_owner and not call.is_overheard
    if error := call.services.broken_edit:
        detail = escape(shorten(error, 600)) if only_an_owner_reads else "An owner can see why, in private."
        yield f"**Config:** the last edit is broken, so the one before it is in force. {detail}"
    if only_an_owner_reads and (keys := call.services.awaits_restart):
        yield f"**Needs a restart:** {escape(', '.join(keys))}"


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
