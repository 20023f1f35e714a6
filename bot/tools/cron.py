"""The `cron` tool."""

from typing import Any, ClassVar, Literal

from pydantic import Field, model_validator

from bot.core.arguments import Arguments
from bot.core.errors import Refused, UserError
from bot.core.markdown import shorten
from bot.core.questions import Question, confirmation
from bot.core.routes import SCRIPT, Route, decode_route
from bot.schedules import control
from bot.schedules.views import JobView
from bot.sessions import mailbox
from bot.subagents.caller import Caller
from bot.tools.tool import Output, StoreTool
from storage import trees, turns
from storage.tables import Job, Origin
from storage.transaction import Transaction


class Scheduling(Arguments):
    ignored = ("includeDisabled", "runMode")
    parameter_aliases: ClassVar = {"task": ("message",), "tz": ("timezone",), "jobId": ("id",)}

    action: Literal["add", "list", "run", "pause", "resume", "remove"]
    task: str = ""
    name: str = ""
    at: str = Field("", description="ISO time, 17:30, or delay: 20m")
    every: str = ""
    cron: str = ""
    tz: str = ""
    ping: bool | None = Field(
        None, description="Notify the asker each time, as for a reminder. Default: with at"
    )
    job_id: str = ""

    @model_validator(mode="before")
    @classmethod
    def _flatten(cls, written: Any) -> Any:
        """Prompts written for OpenClaw nest a job's parts, and pause it with a patch."""
        match written:
            case {"action": "update", "patch": {"enabled": bool(on), **more}, **rest} if not more:
                return {**rest, "action": "resume" if on else "pause"}
            case {"job": {"schedule": dict(when), "payload": dict(what), **job}, **rest}:
                delivery = job.get("delivery")
                if job.get("enabled") is False or (delivery and delivery != {"mode": "announce"}):
                    raise ValueError("a job starts enabled and reports here; leave out enabled and delivery")
                seconds = it // 1000 if isinstance(it := when.get("everyMs"), int) else None
                return rest | {
                    "name": job.get("name"),
                    "task": what.get("message") or what.get("text"),
                    "at": when.get("at"),
                    "every": None if seconds is None else f"{seconds}s",
                    "cron": when.get("expr"),
                    "tz": when.get("tz"),
                }
        return written


def cron(tx: Transaction, caller: Caller, arguments: Scheduling) -> Output:
    """Schedule a task for a sub-agent, which sees nothing else and reports here.
    add takes one of at, every (2h), cron (5 fields)."""
    route, action = decode_route(caller.origin.route), arguments.action
    actor = control.Actor(caller.config, caller.origin.asker, caller.session.key, route.is_direct)
    if action == "list":
        jobs = control.visible(tx, actor)
        return {"jobs": [JobView.load(tx, job).to_tool_json() | _task_of(job) for job in jobs]}
    if action in ("add", "run", "resume") and _follows_from_job(tx, caller):
        raise Refused("A job's result cannot start jobs. The person can ask for that in a new message.")
    if action == "add":
        return _scheduled(tx, control.add(tx, actor, _lasting(tx, route), _order(arguments)), route)
    change, job = control.CHANGES[action], control.resolve(tx, actor, arguments.job_id or arguments.name)
    job = change.make(tx, caller.config, job)
    return (_scheduled(tx, job, route) if action == "resume" else {"jobId": job.id}) | {"status": change.done}


def _confirm_adding(tx: Transaction, caller: Caller, arguments: Scheduling) -> Question | None:
    """Nobody is asked about a job that would be refused anyway."""
    if arguments.action != "add" or _follows_from_job(tx, caller):
        return None
    schedule = control.checked(caller.config, order := _order(arguments), tx.now)
    # As it was written, since a delay is another time when the answer comes.
    when = f"once, at {order.at} ({schedule.zone})" if order.at else schedule
    terms = [order.name and f"Name: {order.name}", f"Runs {when}", order.ping and "Pings you each time"]
    return confirmation("add a job", "\n".join([*(it for it in terms if it), "", order.text]))


def _order(it: Scheduling) -> control.Order:
    return control.Order(it.task, it.name, it.at, it.every, it.cron, it.tz, it.ping)


def _scheduled(tx: Transaction, job: Job, route: Route) -> dict[str, Any]:
    """Describes a job that was added or resumed. Discord shows its own timestamps in each reader's zone."""
    told = JobView.load(tx, job, firings=3).to_tool_json()
    if route.channel == "discord" and job.next_at:
        told["confirm"] = (
            f"Give the next time exactly as <t:{int(job.next_at)}:F> (<t:{int(job.next_at)}:R>)."
        )
    return told


def _task_of(job: Job) -> dict[str, str]:
    return {} if job.text == job.name else {"task": shorten(job.text, 200)}


def _follows_from_job(tx: Transaction, caller: Caller) -> bool:
    """A run that a person began can also have read a firing's result on the way."""
    causes: list[Origin] = [caller.origin, *mailbox.owed(tx, caller.session, caller.origin)]
    return any(trees.get(tx, cause.tree_id).job_id for cause in causes)


def _lasting(tx: Transaction, route: Route) -> Route:
    """A script will have gone by the time that its job fires."""
    if route.channel != SCRIPT:
        return route
    if delivery_route := turns.get(tx, route.target).delivery_route:
        return decode_route(delivery_route)
    raise UserError("A script's job has nowhere to report. Use --deliver, or `threadwright cron add --to`.")


TOOLS = (
    StoreTool(
        cron,
        confirms=_confirm_adding,
        unavailable=lambda config: None if config.cron.enabled else control.TURNED_OFF,
    ),
)
