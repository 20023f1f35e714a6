"""`threadwright runs`. It works on the store, so it does not matter whether the bot is running."""

import json
from argparse import ArgumentParser, Namespace

from bot.cli.actions import Actions, config_of
from bot.cli.locating import store_of
from bot.cli.printing import print_outcome, print_table


def declare(parser: ArgumentParser) -> None:
    actions = Actions(parser, "list", list_runs, "list all chat runs and unfinished tasks")
    stopping = actions.add("stop", stop, "stop one of them, a person's, or all")
    stopping.add_argument("target", help="an id from the list, a user id, or all")


def list_runs(arguments: Namespace) -> None:
    from bot.runtime import overview
    from storage.database import snapshot

    with snapshot(store_of(arguments)) as tx:
        work = overview.all_work(tx) if tx else []
    if arguments.json:
        print(json.dumps({"count": len(work), "runs": [it.to_json() for it in work]}))
    elif work:
        rows = (
            (it.id[: overview.ID_LENGTH], it.kind, it.state, it.origin.asker, it.label or it.session_key)
            for it in work
        )
        print_table(("ID", "KIND", "STATE", "ASKER", "LABEL OR SESSION"), rows)
    else:
        print("Nothing is running.")


def stop(arguments: Namespace) -> None:
    from bot.runtime import overview
    from storage.database import exclusively

    config = config_of(arguments)
    with exclusively(config.store) as tx:
        outcome = overview.stop(tx, config, arguments.target).summary
    print_outcome(arguments.json, {"ok": True, "summary": outcome}, outcome)
