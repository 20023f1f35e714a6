"""Tables and records for a terminal. Whatever people or models wrote is made harmless here."""

import json
import re
import time
from collections.abc import Iterable, Mapping, Sequence

from bot.core.amounts import duration

_DAY = 86_400
# Controls other than tab and newline, overrides of direction, and the spaces that keep Discord at bay.
_UNSAFE = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def harmless(text: str) -> str:
    """Any number of lines, with nothing that a terminal would obey."""
    return re.sub(_UNSAFE, "", text)


def plain(text: object) -> str:
    """One line, with nothing that a terminal would obey."""
    return "".join(it if it.isprintable() else " " for it in str(text))


def ago(moment: float) -> str:
    seconds = time.time() - moment
    return f"{duration(seconds) if seconds < 2 * _DAY else f'{seconds // _DAY:.0f}d'} ago"


def print_outcome(as_json: bool, report: Mapping[str, object], *sentences: str) -> None:
    print(json.dumps(report) if as_json else "\n".join(map(plain, sentences)))


def print_table(headings: Sequence[str], rows: Iterable[Iterable[object]], total: int = 0) -> None:
    """Nothing is cut or wrapped, so that a key can be copied and a line piped."""
    body = [[plain("-" if cell in (None, "") else cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(headings, *body, strict=True)]
    for line in (headings, *body):
        print("  ".join(map(str.ljust, line, widths)).rstrip())
    if total > len(body):
        print(f"… and {total - len(body)} more, which `--limit all` shows.")


def print_record(record: Mapping[str, object]) -> None:
    width = max(map(len, record)) + 2
    for name, value in record.items():
        if name.endswith("At") and isinstance(value, int):
            value = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(value / 1000))
        elif isinstance(value, list):
            value = ", ".join(value)
        if value not in (None, ""):
            print_labelled(name.ljust(width), str(value))


def print_labelled(label: str, text: str) -> None:
    """Later lines are indented, so that none can pass for a label."""
    print(label + f"\n{' ' * len(label)}".join(map(plain, text.splitlines())))
