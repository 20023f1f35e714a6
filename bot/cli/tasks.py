"""`threadwright tasks`. It reads the store directly, so it works whether or not the bot is running."""

import json
import os
from argparse import ArgumentParser, Namespace

from bot.config.locations import state_folder

SHOWN_IN_TABLE = 50


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["list"], default="list")
    parser.add_argument(
        "--status",
        choices=["queued", "running", "waiting", "succeeded", "failed", "timed_out", "cancelled", "lost"],
    )
    parser.add_argument("--json", action="store_true", help="print every task, as JSON")
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> None:
    from bot.subagents.records import task_records
    from storage.database import snapshot

    with snapshot(state_folder(os.environ)) as tx:
        records = task_records(tx, arguments.status) if tx else []
    if arguments.json:
        print(json.dumps({"count": len(records), "tasks": records}))
    elif not records:
        print("There are no tasks.")
    else:
        print(f"{'RUN ID':36}  {'STATUS':9}  {'DELIVERY':14}  LABEL")
        for record in records[:SHOWN_IN_TABLE]:
            label = "".join(filter(str.isprintable, record["label"]))
            print(f"{record['runId']}  {record['status']:9}  {record['deliveryStatus']:14}  {label}")
        if len(records) > SHOWN_IN_TABLE:
            print(f"… and {len(records) - SHOWN_IN_TABLE} older ones, which --json gives.")
