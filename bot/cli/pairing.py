"""`threadwright pairing`. It works on the store, and a running bot notices the change by itself."""

import json
from argparse import ArgumentParser, Namespace

from bot.cli.actions import Actions
from bot.cli.locating import store_of
from bot.cli.printing import print_outcome, print_table
from bot.core.errors import UserError


def declare(parser: ArgumentParser) -> None:
    actions = Actions(parser, "list", show, "show who is waiting, and who is approved")
    actions.add("approve", approve, "let the person who was given a code send DMs").add_argument("code")
    actions.add("revoke", revoke, "take an approval back, on every account").add_argument("user_id")


def show(arguments: Namespace) -> None:
    from storage import pairings
    from storage.database import snapshot

    with snapshot(store_of(arguments)) as tx:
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
        print_table(("CODE", "STATUS", "USER ID", "ACCOUNT", "NAME"), (it.values() for it in records))


def approve(arguments: Namespace) -> None:
    from storage import pairings
    from storage.database import exclusively

    with exclusively(store_of(arguments)) as tx:
        pairing = pairings.approve(tx, arguments.code.strip().upper())
    if not pairing:
        raise UserError("That code is unknown or has expired. Another DM to the bot gets a new one.")
    said = f"{pairing.user_name} ({pairing.user_id}) can now send DMs to the bot."
    print_outcome(arguments.json, {"ok": True, "userId": pairing.user_id}, said)


def revoke(arguments: Namespace) -> None:
    from storage import pairings
    from storage.database import exclusively

    with exclusively(store_of(arguments)) as tx:
        if not pairings.revoke(tx, user_id := arguments.user_id.strip()):
            raise UserError("Nobody with that user id is paired. See `threadwright pairing list`.")
    print_outcome(arguments.json, {"ok": True, "userId": user_id}, f"{user_id} is no longer paired.")
