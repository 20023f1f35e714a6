"""`threadwright sessions`. It works on the store, so it does not matter whether the bot is running."""

import json
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from bot.cli.actions import NO_LIMIT, Actions, config_of, limit, positive
from bot.cli.locating import store_of
from bot.cli.printing import ago, plain, print_labelled, print_outcome, print_record, print_table
from bot.core.amounts import counted, tokens
from bot.core.errors import UserError

if TYPE_CHECKING:
    from storage.tables import Session


def declare(parser: ArgumentParser) -> None:
    actions = Actions(parser, "list", list_sessions, "list sessions, the most recently active first")
    flag = actions.add_flag_to_default
    flag("--agent", type=str.lower, metavar="ID", help="only this agent's")
    flag("--all-agents", action="store_true", help="every agent's, as without --agent")
    flag("--active", type=positive, metavar="MINUTES", help="only those that were active this recently")
    flag("--limit", type=limit, default=100, metavar="N", help="a number or all (default: 100)")
    showing = actions.add("show", show, "show a session and its latest messages")
    showing.add_argument("--last", type=limit, default=20, metavar="N", help="a number or all (default: 20)")
    searching = actions.add("search", search, "find messages and results, the newest first")
    searching.add_argument("query", nargs="+", help="words that must all be there, or a '\"phrase\"'")
    searching.add_argument("--session", dest="key", metavar="KEY", help="only this one and its sub-agents")
    searching.add_argument(
        "--limit", type=limit, default=20, metavar="N", help="a number or all (default: 20)"
    )
    compacting = actions.add("compact", compact, "summarise a conversation, to make it cheaper")
    deleting = actions.add(
        "delete",
        delete,
        "erase a conversation, its sub-agents and their files, for good; "
        "for a restricted channel, private thread or DM, that is its whole folder",
    )
    deleting.add_argument("--stop", action="store_true", help="first stop whatever it is working on")
    deleting.add_argument(
        "--quick", action="store_true", help="do not rewrite the SQLite file, which then keeps traces"
    )
    for action in (showing, compacting, deleting):
        action.add_argument("key", help="the session's key or id")


def list_sessions(arguments: Namespace) -> None:
    from bot.sessions.views import SessionView
    from storage import sessions
    from storage.database import snapshot

    store, views, total = store_of(arguments), [], 0
    with snapshot(store) as tx:
        if tx:
            since = tx.now - arguments.active * 60 if arguments.active else 0
            found = sessions.active_since(tx, since, arguments.agent, arguments.limit)
            views = [SessionView.load(tx, session) for session in found]
            total = sessions.count_active_since(tx, since, arguments.agent)
    if arguments.json:
        report = {
            "path": None if store.url else str(store.file),
            "count": len(views),
            "totalCount": total,
            "limitApplied": None if arguments.limit == NO_LIMIT else arguments.limit,
            "hasMore": total > len(views),
            "activeMinutes": arguments.active,
            "sessions": [view.to_json() for view in views],
        }
        print(json.dumps(report))
    elif not views:
        print(f"There are no {'such ' if arguments.agent or arguments.active else ''}sessions.")
    else:
        rows = (
            (
                view.session.key,
                view.status,
                ago(view.session.active_at),
                view.model,
                tokens(view.cost.total_tokens),
                view.session.label,
            )
            for view in views
        )
        print_table(("KEY", "STATUS", "ACTIVE", "MODEL", "TOKENS", "LABEL"), rows, total)


def show(arguments: Namespace) -> None:
    from bot.sessions.views import SessionDetails
    from storage.database import snapshot

    session, store = _meant(arguments), store_of(arguments)
    with snapshot(store) as tx:
        assert tx
        details = SessionDetails.load(tx, session, arguments.last)
    record = details.to_json(store.state_dir)
    if arguments.json:
        print(json.dumps(record | {"messages": [message.to_json() for message in details.messages]}))
        return
    print_record(record)
    for message in details.messages:
        print()
        print_labelled(f"{plain(message.role):11}", message.to_text())


def search(arguments: Namespace) -> None:
    from bot.core.zones import timestamp
    from bot.sessions.search import finding
    from bot.sessions.search.passages import mark

    marks = [mark("below", _meant(arguments).key)] if arguments.key else finding.EVERYWHERE
    hits = finding.find_alone(
        config := config_of(arguments), " ".join(arguments.query), marks, arguments.limit
    )
    if arguments.json:
        records = [
            {"sessionKey": it.session_key, "sessionId": it.session_id, "label": it.label, "role": it.role}
            | {"speaker": it.speaker, "createdAt": int(it.at * 1000), "snippet": it.snippet, "url": it.link}
            for it in hits
        ]
        print(json.dumps({"count": len(records), "results": records}))
        return
    blocks = (
        plain(f"{it.session_key}  {it.speaker or it.role}  {timestamp(it.at, config.timezone)}")
        + f"  {it.link}".rstrip()
        + f"\n    {plain(it.snippet)}"
        for it in hits
    )
    print("\n".join(blocks) or "Nothing has all of those words.")


def compact(arguments: Namespace) -> None:
    from bot.cli.compacting import summarise

    session = _meant(arguments)
    before, after = summarise(config_of(arguments), session.key)
    result = {"tokensBefore": before, "tokensAfter": after}
    report = {"ok": True, "key": session.key, "compacted": bool(before), "result": result}
    said = f"Summarised about {tokens(before)} tokens in {tokens(after)}."
    print_outcome(arguments.json, report, said if before else "There is nothing new to summarise.")


def delete(arguments: Namespace) -> None:
    from bot.runtime.erasing import erase

    session = _meant(arguments)
    erased = erase(config_of(arguments), session.key, stop=arguments.stop, quick=arguments.quick)
    report = {"ok": True, "key": session.key, "deleted": erased._asdict()}
    what = f"{counted(erased.sessions, 'session')} and {counted(erased.files, 'file')}"
    left = "Traces in the store's files, backups" if arguments.quick else "Backups"
    print_outcome(arguments.json, report, f"Erased {what}. {left}, and what is posted on Discord, remain.")


def _meant(arguments: Namespace) -> "Session":
    from storage import sessions
    from storage.database import snapshot

    with snapshot(store_of(arguments)) as tx:
        if tx and (session := sessions.find(tx, arguments.key) or sessions.find_by_id(tx, arguments.key)):
            return session
    raise UserError(f"There is no session {arguments.key!r}. See `threadwright sessions list`.")
