"""`threadwright usage`. It reads the store, so it does not matter whether the bot is running."""

import json
import time
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from bot.cli.actions import limit, positive
from bot.cli.locating import store_of
from bot.cli.printing import print_table
from bot.core.amounts import tokens

if TYPE_CHECKING:
    from bot.sessions.usage.report import Share


def declare(parser: ArgumentParser) -> None:
    parser.set_defaults(run=run)
    flag = parser.add_argument
    flag("--days", type=positive, metavar="N", help="how many days to cover, up to today (default: 30)")
    flag("--limit", type=limit, default=10, metavar="N", help="rows in a table, or all (default: 10)")
    flag("--json", action="store_true", help="print only JSON, with every row")


def run(arguments: Namespace) -> None:
    from bot.sessions.usage.bars import bars
    from bot.sessions.usage.report import DEFAULT_DAYS, days_up_to, report_of
    from storage.database import snapshot

    days = days_up_to(time.time(), arguments.days or DEFAULT_DAYS)
    with snapshot(store_of(arguments)) as tx:
        report = report_of(tx, days)
    lists = {"person": report.people, "channel": report.channels, "model": report.models, "job": report.jobs}
    if arguments.json:
        by = {
            f"by{kind.title()}": [{kind: share.name} | _record(share) for share in shares]
            for kind, shares in ({"day": report.days} | lists).items()
        }
        print(json.dumps({"from": days[0], "to": days[-1], "total": _record(report.total), **by}))
        return
    if not report.total.calls:
        print(f"No model was used: {report.period}.")
        return
    print(f"{report.period}: {report.total.summary}", "", *bars(report), sep="\n")
    for kind, shares in lists.items():
        if shares:
            print()
            rows = ((it.name, it.cost, tokens(it.tokens), it.calls) for it in shares[: arguments.limit])
            print_table((kind.upper(), "COST", "TOKENS", "CALLS"), rows, len(shares))


def _record(share: "Share") -> dict[str, object]:
    return {
        "calls": share.calls,
        "inputTokens": share.input_tokens,
        "outputTokens": share.output_tokens,
        "costUsd": None if share.unpriced_calls else round(share.usd, 6),
        "knownCostUsd": round(share.usd, 6),
        "unpricedCalls": share.unpriced_calls,
    }
