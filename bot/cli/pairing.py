"""`threadwright pairing`. It works on the store, and a running bot notices the change by itself."""

import json
import os
from argparse import ArgumentParser, Namespace

from bot.config.locations import state_folder
from bot.core.errors import UserError


def declare(parser: ArgumentParser) -> None:
    parser.set_defaults(run=show, json=False)
    actions = parser.add_subparsers(title="actions", metavar="ACTION")
    listing = actions.add_parser("list", help="show who is waiting, and who is approved")
    listing.add_argument("--json", action="store_true", help="print them as JSON")
    approving = actions.add_parser("approve", help="let the person who was given a code send DMs")
    approving.add_argument("code")
    approving.set_defaults(run=approve)
    revoking = actions.add_parser("revoke", help="take an approval back, on every account")
    revoking.add_argument("user_id")
    revoking.set_defaults(run=revoke)


def show(arguments: Namespace) -> None:
    from storage import pairings
    from storage.database import snapshot

    with snapshot(state_folder(os.environ)) as tx:
        records = [
            {
                "code": it.code,
                "status": "approved" if it.approved_at else "pending",
                "userId": it.user_id,
                "account": it.account,
                "name": it.user_name,
            }
            for it in (pairings.current(tx) if tx else ())
        ]
    if arguments.json:
        print(json.dumps({"count": len(records), "pairings": records}))
    elif not records:
        print("Nobody is waiting or approved.")
    else:
        row = "{:8}  {:8}  {:20}  {:12}  {}".format
        print(row("CODE", "STATUS", "USER ID", "ACCOUNT", "NAME"))
        for record in records:
            print(row(*record.values()))


def approve(arguments: Namespace) -> None:
    from storage import pairings
    from storage.store import write_once

    pairing = write_once(state_folder(os.environ), pairings.approve, arguments.code.strip().upper())
    if not pairing:
        raise UserError("That code is unknown or has expired. Another DM to the bot gets a new one.")
    print(f"{pairing.user_name} ({pairing.user_id}) can now send DMs to the bot.")


def revoke(arguments: Namespace) -> None:
    from storage import pairings
    from storage.store import write_once

    if not write_once(state_folder(os.environ), pairings.revoke, arguments.user_id.strip()):
        raise UserError("Nobody with that user id is paired. See `threadwright pairing list`.")
    print(f"{arguments.user_id} is no longer paired.")
