"""A report's days as a chart of text, for a terminal."""

from bot.core.amounts import tokens
from bot.sessions.usage.report import Report, in_stretches

WIDTH, MOST_ROWS = 30, 31

_EIGHTHS = " ▏▎▍▌▋▊▉"


def bars(report: Report) -> list[str]:
    rows = in_stretches(report.days, MOST_ROWS)
    longest = max(map(report.size_of, rows)) or 1
    lines = [] if len(rows) == len(report.days) else ["Each bar sums the days from its date to the next."]
    for row in rows:
        size = report.size_of(row)
        whole, rest = divmod(max(round(size / longest * WIDTH * 8), size > 0), 8)
        bar = "█" * whole + _EIGHTHS[rest].strip()
        amount = row.cost if report.total.usd else f"{tokens(row.tokens)} tokens"
        lines.append(f"{row.name}  {bar:{WIDTH}}  {amount}" if row.calls else row.name)
    return lines
