"""`threadwright undo`."""

import time
from argparse import ArgumentParser, Namespace
from uuid import uuid4

from bot.cli.actions import config_of
from bot.cli.printing import ago, print_outcome, print_table


def declare(parser: ArgumentParser) -> None:
    parser.set_defaults(run=undo)
    parser.add_argument("id", nargs="?", metavar="RUN", help='a run\'s id (default: the latest), or "list"')
    parser.add_argument("--preview", action="store_true", help="only say what would happen")
    parser.add_argument("--force", action="store_true", help="also take back files that others have changed")
    parser.add_argument("--json", action="store_true", help="print only JSON, with every path")


def undo(arguments: Namespace) -> None:
    from bot.core.routes import LOCAL_ASKER
    from bot.undo import undoing
    from storage import database

    if arguments.id == "list":
        _list(arguments)
        return
    config, undo_id, preview = config_of(arguments), str(uuid4()), arguments.preview
    with database.exclusively(config.store) as tx:
        target = undoing.choose(tx, undoing.undoable(tx), arguments.id)
        if not preview:
            undoing.begin(tx, target, undo_id, LOCAL_ASKER)
    report = undoing.Report()
    try:
        report = undoing.apply(
            config, target, undo_id, time.time(), None, force=arguments.force, preview=preview
        )
    finally:
        if not preview:
            with database.exclusively(config.store) as tx:
                undoing.finish(tx, target, undo_id, report)
    lines = undoing.describe(target, undo_id, report, name=str, command="threadwright undo", preview=preview)
    paths = {fate: list(map(str, each)) for fate, each in report.paths.items()}
    outcome = {"ok": True, "run": target.latest.run_id, "undo": undo_id if report.has_changed else None}
    print_outcome(arguments.json, outcome | {"paths": paths}, *lines)


def _list(arguments: Namespace) -> None:
    from bot.undo import undoing
    from storage import database

    with database.snapshot(config_of(arguments).store) as tx:
        found = undoing.undoable(tx) if tx else []
    records = [
        {
            "id": it.latest.run_id,
            "changedAt": int(it.latest.changed_at * 1000),
            "asker": it.latest.asker,
            "sessionKey": it.latest.session_key,
            "label": it.label,
            "files": it.files,
            "folders": [row.folder for row in it.rows],
            "undone": bool(it.latest.undone_at),
        }
        for it in found
    ]
    if arguments.json or not found:
        print_outcome(arguments.json, {"ok": True, "runs": records}, "No run has changed any files.")
        return
    print_table(
        ("RUN", "WHEN", "WHO", "WHAT", "FOLDER"),
        ((it.id, ago(it.latest.changed_at), it.latest.asker, it.summary, it.latest.folder) for it in found),
    )
