"""`threadwright backup` and `threadwright backup restore`."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from bot.cli.actions import Actions, config_of
from bot.cli.locating import store_of
from bot.cli.printing import print_outcome
from bot.config.locations import expand
from bot.core.amounts import counted

_HOLDS = "It holds the store, transcripts, images, DM folders and the workspaces inside the state folder."
_LEAVES_OUT = "It leaves out the config, .env, agents' credentials, models and workspaces elsewhere."
_NOT_ON_THE_SERVER = (
    "The restored store is a SQLite file, and the database is unchanged. "
    "Point storage.url at an empty database and run `threadwright store move`, or take storage.url out."
)


def declare(parser: ArgumentParser) -> None:
    actions = Actions(parser, "create", create, "copy the state into a zip file, also while the bot runs")
    actions.add_flag_to_default(
        "--output",
        metavar="PATH",
        help="a file or a folder (default: backups/ in the state folder)",
    )
    restoring = actions.add("restore", restore, "put a backup in the state's place, and keep the state")
    restoring.add_argument("file", type=Path)


def create(arguments: Namespace) -> None:
    from storage import backups

    store = store_of(arguments)
    target = expand(arguments.output or store.state_dir / "backups", os.environ)
    if not arguments.output or arguments.output.endswith("/") or target.is_dir():
        target /= f"threadwright-{backups.stamp()}.zip"
    files, skipped = backups.write(store, target)
    size = target.stat().st_size
    said = [f"Wrote {target}: {counted(files, 'file')}, {size / 1e6:.1f} MB.", _HOLDS, _LEAVES_OUT]
    if skipped:
        said.append(f"It skips {counted(len(skipped), 'path')} with no plain file, such as {skipped[0]!r}.")
    report = {"ok": True, "path": str(target), "files": files, "bytes": size, "skipped": skipped}
    print_outcome(arguments.json, report, *said)


def restore(arguments: Namespace) -> None:
    from bot.runtime.restoring import drop_unfinished
    from storage import backups
    from storage.database import exclusively
    from storage.location import Location

    config = config_of(arguments)
    with backups.unpacked(config.state_dir, arguments.file) as restored:
        with exclusively(Location(restored)) as tx:
            dropped = drop_unfinished(tx, config)
        if config.store.url:
            backups.require_unused_server(config.store)
        kept = backups.swap_in(config.state_dir, restored)
    said = [f"Restored {arguments.file}." + (f" The earlier state is kept in {kept}." if kept else "")]
    if any(dropped):
        said.append(
            f"Unfinished at the backup, and dropped since it may have been done later: "
            f"{counted(dropped.replies, 'answer')}, {counted(dropped.tasks, 'task')} and "
            f"{counted(dropped.messages, 'unsent message')}."
        )
    said.append("What people say on Discord between the backup and the next start is not answered.")
    if config.store.url:
        said.append(_NOT_ON_THE_SERVER)
    report = {"ok": True, "keptIn": kept and str(kept), "dropped": dropped._asdict()}
    print_outcome(arguments.json, report, *said)
