"""`/usage`."""

import asyncio
import re
from base64 import b64encode
from collections.abc import Callable, Iterator

from bot.commands.command import Answer, Call, CommandSet
from bot.core.amounts import counted
from bot.core.channel import File
from bot.core.markdown import code_block, escape, shorten
from bot.sessions.usage.bars import bars
from bot.sessions.usage.report import DEFAULT_DAYS, Report, days_up_to, report_of, summed
from storage.store import Store

MOST_ROWS = 5

commands = CommandSet("Looking back")


@commands.add("usage", shell="threadwright usage")
async def usage(store: Store, call: Call, days: int = DEFAULT_DAYS) -> Answer:
    """Show spend by day, person, channel, model and job"""
    caller, is_local = call.caller, call.approach.route.is_local
    if call.is_overheard:
        whose, asker, root_key = "Your use in this conversation", caller.origin.asker, caller.session.key
    elif caller.is_owner:
        whose, asker, root_key = "Everyone's use", None, None
    else:
        whose, asker, root_key = "Your use", caller.origin.asker, None
    report = await store.read(report_of, days_up_to(store.clock(), days), asker, root_key)
    total = report.total.summary if report.total.calls else "No model was called."
    lines = [f"**{whose}**, {report.period}", total]
    if unpriced := report.total.unpriced_calls:
        lines.append(f"-# The price of {counted(unpriced, 'call')} is not known.")
    if is_local and report.total.calls:
        lines.append(code_block("\n".join(bars(report))))
    lines += _lists(report, is_local, of_everyone=not asker, of_everywhere=not root_key)
    if call.is_overheard:
        lines.append("-# The slash command shows the rest, to you alone.")
    files = [await asyncio.to_thread(_chart, report)] if report.total.calls and not is_local else []
    return Answer("\n".join(lines), files=files)


def _lists(report: Report, is_local: bool, *, of_everyone: bool, of_everywhere: bool) -> Iterator[str]:
    person: Callable[[str], str] = _plain if is_local else _person
    for heading, shares, shown in (
        ("People", report.people if of_everyone else [], person),
        ("Channels", report.channels if of_everywhere else [], _plain if is_local else _channel),
        ("Models", report.models, _plain),
        ("Jobs", report.jobs, _plain),
    ):
        if shares:
            yield f"\n**{heading}**"
            yield from (f"- {shown(share.name)}: {share.summary}" for share in shares[:MOST_ROWS])
        if rest := shares[MOST_ROWS:]:
            yield f"- {len(rest)} more: {summed('', rest).summary}"


def _person(asker: str) -> str:
    return f"<@{found[1]}>" if (found := re.fullmatch(r"discord:(\d+)", asker)) else "The command line"


def _channel(key: str) -> str:
    if found := re.search(r":(?:discord:channel:(\d+)|direct:(\d+))$", key):
        return f"<#{found[1]}>" if found[1] else f"DM with <@{found[2]}>"
    return _plain(key)


def _plain(name: str) -> str:
    return escape(shorten(name, 60))


def _chart(report: Report) -> File:
    from bot.sessions.usage.chart import draw  # Pillow takes 2 MiB

    return File("usage.png", base64=b64encode(draw(report)).decode())
