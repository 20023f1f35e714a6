"""Commands for binding sessions to threads."""

from typing import Annotated

from bot.commands import task_views
from bot.commands.command import Access, Answer, Call, Choice, CommandSet, Hints
from bot.commands.options import task_choices
from bot.config.config import Config
from bot.core.durations import in_words, parse_duration
from bot.core.errors import UserError
from bot.core.routes import Route
from bot.runtime.inbox import Approach, session_key
from bot.sessions import speech, threads
from bot.subagents import focus, targets
from bot.subagents.views import TaskView
from storage import bindings, sessions
from storage.bindings import Limits
from storage.tables import Binding
from storage.transaction import Transaction

commands = CommandSet("Threads", groups={"session": "Set how long a sub-agent stays in this thread"})


def suggest_focusable(tx: Transaction, config: Config, approach: Approach) -> list[Choice]:
    keys = focus.conversations_in_reach(
        tx, session_key(tx, config, approach), approach.agent_id, approach.route
    )
    return [choice for key in keys for choice in task_choices(tx, key, by_id=True)]


def suggest_durations(tx: Transaction, config: Config, approach: Approach) -> list[Choice]:
    return [Choice(it, it) for it in ("30m", "1h", "4h", "24h", "3 days", "7 days", "off")]


Duration = Annotated[str | None, Hints(suggest_durations)]


@commands.add("focus", terminal_description="Talk to a sub-agent directly")
def focus_on(tx: Transaction, call: Call, target: Annotated[str, Hints(suggest_focusable)]) -> Answer:
    """Talk to a sub-agent directly, in this thread or a new one"""
    session = focus.find_session(tx, call.caller, target)
    name = threads.title_of(tx, session)
    if focus.focus(tx, call.caller, session):
        return Answer(f"Opening a thread for {name}.", is_posted=True)
    return Answer(f"You are now talking to {name}.", is_posted=True)


@commands.add("unfocus", terminal_description="Go back to the conversation")
def unfocus(tx: Transaction, call: Call) -> Answer:
    """Make this thread an ordinary conversation again"""
    focus.require_control(tx, call.caller, binding := _binding_here(tx, call))
    threads.end(tx, call.caller.config, binding, f"{call.person} used `/unfocus`")
    return Answer("This is an ordinary conversation again.", is_posted=True)


@commands.add(
    "agents", terminal_description="List sub-agents, and which one is in focus", shell="threadwright tasks"
)
def agents(tx: Transaction, call: Call) -> Answer:
    """List sub-agents, and the threads that they are in"""
    caller, lines = call.caller, []
    for key in focus.conversations_in_reach(
        tx, caller.session.key, caller.session.agent_id, call.approach.route
    ):
        for task in targets.with_threads(tx, key):
            stage = speech.bound_stage(tx, task.child_key)
            where = _in_words(stage.route) if stage else "unbound"
            lines += [task_views.headline(task), f"-# {task_views.state(TaskView.load(tx, task))} · {where}"]
    return Answer("\n".join(lines) or targets.NONE_HERE)


@commands.add("session idle", terminal_description="Show or set how long a focus may be quiet")
def idle(tx: Transaction, call: Call, duration: Duration = None) -> Answer:
    """Show or set how long this thread may be quiet before its sub-agent leaves"""
    return _limit(tx, call, "idle_seconds", "idle limit", duration)


@commands.add("session max-age", terminal_description="Show or set how long a focus lasts at most")
def max_age(tx: Transaction, call: Call, duration: Duration = None) -> Answer:
    """Show or set how long a sub-agent stays in this thread at most"""
    return _limit(tx, call, "max_age_seconds", "time limit", duration)


@commands.button("resume", access=Access.COMMAND_USERS)
def resume(tx: Transaction, call: Call, subject: str) -> Answer:
    ended = bindings.find(tx, subject)
    if not ended or not (session := sessions.find(tx, ended.session_key)):
        raise UserError("That session is too old: its record has been removed.")
    focus.require_control(tx, call.caller, ended)
    focus.bind(tx, call.caller, session)
    return Answer(f"You are talking to {threads.title_of(tx, session)} again.", is_posted=True)


def _limit(tx: Transaction, call: Call, field: str, name: str, duration: str | None) -> Answer:
    binding = _binding_here(tx, call)
    if duration is None:
        seconds = getattr(binding, field)
        return Answer(
            f"The {name} is {in_words(seconds) if seconds else 'off'}.\n-# {threads.limits_in_words(binding)}"
        )
    focus.require_control(tx, call.caller, binding)
    seconds = parse_duration(duration)
    limits = Limits(binding.idle_seconds, binding.max_age_seconds)._replace(**{field: seconds})
    bindings.set_limits(tx, binding, limits)
    change = f"set the {name} to {in_words(seconds)}" if seconds else f"turned the {name} off"
    return Answer(f"You {change}.", f"{call.person} {change}.")


def _in_words(route: Route) -> str:
    return "in focus in the terminal" if route.is_local else f"<#{route.target}>"


def _binding_here(tx: Transaction, call: Call) -> Binding:
    if binding := bindings.at(tx, call.approach.route.place):
        return binding
    raise UserError("No sub-agent is bound here. Use `/focus` to bind one.")
