"""Lengths of time as people type them."""

import re

from bot.core.amounts import counted
from bot.core.errors import UserError
from bot.core.markdown import in_quotes

LONGEST_SECONDS = 10 * 365 * 86_400

_LONGEST_TEXT = 100
_OFF = ("off", "none", "never", "disable", "disabled")
_UNITS = {
    name: seconds
    for names, seconds in (
        ("ms", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86_400),
        ("w week weeks", 7 * 86_400),
    )
    for name in names.split()
}
# A comma before three digits could also separate thousands.
_NUMBER = r"(?:[0-9]{1,9}(?:\.[0-9]{1,9}|,[0-9]{1,2})?|\.[0-9]{1,9})"
_PART = re.compile(rf"({_NUMBER}) *([a-z]+)[ ,]*(?:and )?")


def parse_duration(written: str) -> float:
    """In seconds: at least 1, or 0 for off. A bare number is hours."""
    text = " ".join(written.lower().split())
    if text in _OFF:
        return 0
    if re.fullmatch(_NUMBER, text):
        text += "h"
    parts = _PART.findall(text) if len(text) <= _LONGEST_TEXT else []
    if not parts or _PART.sub("", text) or any(unit not in _UNITS for _, unit in parts):
        raise UserError(f"{in_quotes(written)} is not a length of time. Try 90s, 30m, 1h30m, 2 days or off.")
    seconds: float = sum(float(number.replace(",", ".")) * _UNITS[unit] for number, unit in parts)
    if seconds > LONGEST_SECONDS:
        raise UserError("That is over ten years. For no limit, use off.")
    return seconds and max(seconds, 1)


def in_words(seconds: float) -> str:
    """Such as "1 hour 30 minutes"."""
    left, words = max(1, round(seconds)), []
    for unit in ("day", "hour", "minute", "second"):
        count, left = divmod(left, round(_UNITS[unit]))
        if count:
            words.append(counted(count, unit))
    return " ".join(words)
