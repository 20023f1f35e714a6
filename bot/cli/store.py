"""`threadwright store move`."""

from argparse import ArgumentParser, Namespace
from contextlib import closing

from bot.cli.actions import add_action, config_of
from bot.cli.printing import print_outcome
from bot.core.errors import ConfigError, UserError


def declare(parser: ArgumentParser) -> None:
    parser.set_defaults(json=False)
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    add_action(
        actions.add_parser, "move", move, "move the SQLite store into the empty database of storage.url"
    )


def move(arguments: Namespace) -> None:
    from storage.database import connect_to_server

    store = config_of(arguments).store
    if not store.url:
        raise ConfigError("Set storage.url to the empty PostgreSQL database that the store is to move into.")
    if not store.file.exists():
        if not store.has_left:
            raise UserError(f"There is nothing to move: {store.state_dir} holds no store.")
        report = {"ok": True, "rows": 0, "keptIn": None}
        print_outcome(arguments.json, report, "The store is on PostgreSQL already.")
        return
    with closing(connect_to_server(store)) as server:
        from storage.postgres import moving

        rows, kept = moving.move(store, server)
    print_outcome(
        arguments.json,
        {"ok": True, "rows": rows, "keptIn": str(kept)},
        f"Moved {rows:,} rows to PostgreSQL." if rows else "The database holds all of this store already.",
        f"The old store is kept as {kept}. Nothing reads it or deletes from it, so remove it in time.",
        "Start the gateway, and at least one `threadwright worker`.",
    )
