"""`threadwright cron`. It works on the store, and a running gateway notices the change by itself."""

import json
from argparse import ArgumentParser, Namespace
from functools import partial
from typing import TYPE_CHECKING

from bot.cli.actions import Actions, config_of
from bot.cli.printing import print_outcome, print_record, print_table

if TYPE_CHECKING:
    from storage.tables import Job
    from storage.transaction import Transaction

FIRINGS_SHOWN = 3

_CHANGES = {
    "run": "run a job now, besides its schedule",
    "pause": "keep a job from running until it is resumed",
    "resume": "put a paused job back on its schedule",
    "remove": "remove a job for good",
}


def declare(parser: ArgumentParser) -> None:
    actions = Actions(parser, "list", list_jobs, "list the jobs")
    adding = actions.add("add", add, "schedule a task")
    adding.add_argument("task", help="complete instructions: the sub-agent sees nothing else")
    when = adding.add_mutually_exclusive_group(required=True).add_argument
    when("--at", default="", metavar="TIME", help="once: 17:30, tomorrow 9am, an ISO time or 20m")
    when("--every", default="", metavar="INTERVAL", help="such as 30m or 2 days")
    when("--cron", default="", metavar="EXPRESSION", help="five fields, or @daily and the like")
    flag = adding.add_argument
    flag("--to", required=True, help="where it reports: channel:<id>, user:<id>, #name or terminal")
    flag("--tz", default="", metavar="ZONE", help="such as Europe/Lisbon (default: userTimezone)")
    flag("--name", default="", help="a short name (default: the task's first words)")
    flag("--agent", metavar="ID", help="the agent (default: the one that answers there)")
    flag("--account", metavar="ID", help="the Discord account (default: the default one)")
    actions.add("show", show, "show a job in full").add_argument("job", help="its id or name")
    for action, summary in _CHANGES.items():
        actions.add(action, partial(change, action), summary).add_argument("job", help="its id or name")


def list_jobs(arguments: Namespace) -> None:
    from bot.cli.locating import store_of
    from bot.schedules.views import JobView
    from storage import schedules
    from storage.database import snapshot

    with snapshot(store_of(arguments)) as tx:
        views = [JobView.load(tx, job) for job in schedules.everywhere(tx)] if tx else []
    if arguments.json:
        print(json.dumps({"count": len(views), "jobs": [view.to_json() for view in views]}))
    elif not views:
        print("There are no jobs.")
    else:
        rows = (
            (it.job.id, it.status, it.schedule, ", ".join(it.upcoming), it.job.last_status, it.job.name)
            for it in views
        )
        print_table(("ID", "STATUS", "SCHEDULE", "NEXT", "LAST", "NAME"), rows)


def show(arguments: Namespace) -> None:
    from bot.schedules import control
    from bot.schedules.views import JobView
    from storage.database import exclusively

    config = config_of(arguments)
    with exclusively(config.store) as tx:
        job = control.resolve(tx, control.Actor(config), arguments.job)
        record = JobView.load(tx, job, FIRINGS_SHOWN).to_json()
    if arguments.json:
        print(json.dumps(record))
    else:
        print_record(record)


def add(arguments: Namespace) -> None:
    import time

    from bot.cli.job_places import place_of
    from bot.core.routes import Route
    from bot.schedules import control
    from bot.turns.request import TurnRequest
    from bot.turns.selecting import open_session
    from storage.database import exclusively

    config, it = config_of(arguments), arguments
    order = control.Order(it.task, it.name, it.at, it.every, it.cron, it.tz)
    control.checked(config, order, time.time())  # before Discord is asked
    route = place_of(config, it.to, it.account)
    with exclusively(config.store) as tx:
        request = TurnRequest("", "", agent=it.agent, to=it.to if route else None)
        session = open_session(tx, config, request, route)
        actor = control.Actor(config, session_key=session.key)
        job = control.add(tx, actor, route or Route.to_terminal(session.key), order)
        report, said = _outcome(tx, job, "added")
    print_outcome(it.json, report, *said)


def change(action: str, arguments: Namespace) -> None:
    from bot.schedules import control
    from storage.database import exclusively

    config, (make, done) = config_of(arguments), control.CHANGES[action]
    with exclusively(config.store) as tx:
        job = make(tx, config, control.resolve(tx, control.Actor(config), arguments.job))
        report, said = _outcome(tx, job, done)
    print_outcome(arguments.json, report, *said)


def _outcome(tx: "Transaction", job: "Job", done: str) -> tuple[dict[str, object], list[str]]:
    from bot.schedules.views import JobView
    from storage.owners import GATEWAY

    view, said = JobView.load(tx, job, FIRINGS_SHOWN), [f"{done.capitalize()} {job.id}: {job.name}"]
    if done in ("added", "resumed"):
        said.append(f"Next: {', '.join(view.upcoming)}")
    if done not in ("paused", "removed") and not tx.link.is_alive(GATEWAY):
        said.append("No gateway is running, and jobs wait for one.")
    return {"ok": True, "result": done, "job": view.to_json()}, said
