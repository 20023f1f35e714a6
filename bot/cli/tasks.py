"""`threadwright tasks`. It works on the store, so it does not matter whether the bot is running."""

import json
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from bot.cli.actions import NO_LIMIT, Actions, config_of, limit
from bot.cli.locating import store_of
from bot.cli.printing import ago, print_outcome, print_record, print_table
from bot.core.amounts import counted
from bot.core.errors import UserError, WrongUsage

if TYPE_CHECKING:
    from storage.tables import Task
    from storage.transaction import Transaction

SHOWN_IN_TABLE = 50

_STATUSES = ("queued", "running", "waiting", "succeeded", "failed", "timed_out", "cancelled", "lost")


def declare(parser: ArgumentParser) -> None:
    actions = Actions(parser, "list", list_tasks, "list tasks, newest first")
    flag = actions.add_flag_to_default
    flag("--status", choices=_STATUSES, help="only tasks in this state")
    flag("--runtime", choices=("subagent", "acp", "cron", "cli"), help="only tasks of this kind")
    flag("--limit", type=limit, metavar="N", help=f"a number or all (default: {SHOWN_IN_TABLE}; JSON: all)")
    flag("--watch", action="store_true", help="show the work in hand as a live tree, until Ctrl-C")
    for name, run, summary in (
        ("show", show, "show one task, with its result"),
        ("cancel", cancel, "stop a task and all below it"),
        ("retry", retry, "deliver a result again whose delivery failed"),
    ):
        actions.add(name, run, summary).add_argument("task", help="its run id, or its session's key")
    upkeep = actions.add("maintenance", maintain, "find records that need mending")
    upkeep.add_argument("--apply", action="store_true", help="also mend them")


def list_tasks(arguments: Namespace) -> None:
    if arguments.watch:
        _watch(arguments)
        return
    from bot.sessions.approvals.wording import WAITING
    from bot.subagents.views import TaskView
    from storage import tasks
    from storage.database import snapshot

    status, runtime = arguments.status, arguments.runtime
    most = arguments.limit or (NO_LIMIT if arguments.json else SHOWN_IN_TABLE)
    with snapshot(store_of(arguments)) as tx:
        views = TaskView.load_all(tx, tasks.newest_first(tx, status, runtime, most)) if tx else []
        total = tasks.count(tx, status, runtime) if tx else 0
    if arguments.json:
        counts = {"count": len(views), "totalCount": total}
        records = [view.to_json() for view in views]
        print(json.dumps(counts | {"runtime": runtime, "status": status, "tasks": records}))
    elif not views:
        print("There are no such tasks." if status or runtime else "There are no tasks.")
    else:
        rows = (
            (
                view.task.id,
                WAITING if view.activity.awaits_approval else view.task.status,
                view.delivery.status,
                ago(view.task.created_at),
                f"#{view.task.number} {view.task.label}",
            )
            for view in views
        )
        print_table(("RUN ID", "STATUS", "DELIVERY", "CREATED", "LABEL"), rows, total)


def show(arguments: Namespace) -> None:
    from bot.subagents.views import TaskDetails
    from storage.database import snapshot

    with snapshot(store_of(arguments)) as tx:
        if not tx:
            raise _unknown(arguments)
        record = TaskDetails.load(tx, _meant(tx, arguments)).to_json()
    if arguments.json:
        print(json.dumps(record))
    else:
        print_record(record)


def cancel(arguments: Namespace) -> None:
    from bot.subagents import stopping
    from storage.database import exclusively

    config = config_of(arguments)
    with exclusively(config.store) as tx:
        if (task := _meant(tx, arguments)).ended_at is not None:
            raise UserError(f"That task has already ended, as {task.status}.")
        ended = stopping.cancel(tx, config, task, "It was stopped from the command line.")
    report = {"ok": True, "runId": task.id, "cancelled": ended}
    print_outcome(arguments.json, report, f"Cancelled {counted(ended, 'task')}.")


def retry(arguments: Namespace) -> None:
    from bot.runtime.recovery import dead_among
    from bot.subagents import control
    from bot.subagents.caller import Caller
    from bot.subagents.views import delivery_of
    from storage import sessions
    from storage.database import exclusively

    config = config_of(arguments)
    with exclusively(config.store) as tx:
        task = _meant(tx, arguments)
        if (delivery := delivery_of(tx, task).status) != "failed":
            raise UserError(f"Only a failed delivery can be tried again, and this one is {delivery}.")
        if dead_among(tx, {task.owner}):
            raise UserError(
                f"The command that asked for it has ended. See `threadwright tasks show {task.id}`."
            )
        control.retry_delivery(tx, Caller(config, sessions.get(tx, task.requester_key), task, ()), task)
        when = "now" if tx.link.is_alive(task.owner) else "when the gateway starts"
    print_outcome(arguments.json, {"ok": True, "runId": task.id}, f"The result is delivered again {when}.")


def maintain(arguments: Namespace) -> None:
    from bot.runtime import maintenance
    from storage.database import exclusively, snapshot

    config = config_of(arguments)
    with (exclusively if arguments.apply else snapshot)(config.store) as tx:
        findings = maintenance.maintain(tx, config, apply=arguments.apply) if tx else []
    closing = "All of that is mended." if arguments.apply else "Nothing was changed. --apply mends it."
    report = {"mode": "apply" if arguments.apply else "preview", "count": len(findings), "findings": findings}
    print_outcome(arguments.json, report, *findings, closing if findings else "Nothing needs mending.")


def _watch(arguments: Namespace) -> None:
    if arguments.json or arguments.status or arguments.runtime or arguments.limit:
        raise WrongUsage("--watch shows all work in hand, and takes no other flag.")
    from bot.cli.task_tree import watch

    watch(store_of(arguments))


def _meant(tx: "Transaction", arguments: Namespace) -> "Task":
    from bot.subagents.targets import look_up

    if task := look_up(tx, arguments.task):
        return task
    raise _unknown(arguments)


def _unknown(arguments: Namespace) -> UserError:
    return UserError(f"There is no task {arguments.task!r}. See `threadwright tasks list`.")
