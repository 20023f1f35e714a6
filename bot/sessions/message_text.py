"""The parts of a chat message's stored text: quotes in fences, then its own words, then its files."""

import re
from hashlib import blake2b
from itertools import count

from bot.core.quoting import RUNTIME

DELETED = f"{RUNTIME} A message was deleted here. Do not act on it, or repeat what it said."
DELETED_QUOTE = "(deleted)"

_CONTINUED = "\n| "
_QUOTE_END = re.compile(r"\n(?!\| )")
_FENCED = re.compile(r"^<data>\n(.*?)\n</data>$", re.MULTILINE | re.DOTALL)


def as_one_quote(text: str) -> str:
    """Marks each line after the first as a continuation, whatever character ended the line before it."""
    return _CONTINUED.join(text.splitlines())


def without_quote(text: str, line: int) -> str:
    """Replaces one quote, counted from 0 through all fences. The others keep their numbers."""
    numbers = count()

    def blank(fenced: re.Match[str]) -> str:
        lines = (DELETED_QUOTE if next(numbers) == line else it for it in _QUOTE_END.split(fenced[1]))
        return "\n".join(["<data>", *lines, "</data>"])

    return _FENCED.sub(blank, text)


def without_fenced(text: str) -> str:
    """Leaves out other people's words, and the text of files."""
    return _FENCED.sub("…", text)


def saved_input_name(text: str) -> str:
    """Returns the name of the file for a message that is too long for the model."""
    return f"message-{blake2b(text.encode(), digest_size=8).hexdigest()}.txt"
