"""Discord's own markup, made readable in a terminal."""

import re
import time

from bot.cli.printing import harmless
from bot.core.markdown import find_code

SMALL_PRINT = "-# "

_MOMENT = re.compile(r"<t:([0-9]{1,11})(?::([tTdDfFR]))?>")
_MOMENT_FORMATS = {"t": "%H:%M", "T": "%H:%M:%S", "d": "%Y-%m-%d", "D": "%Y-%m-%d"}
_SMALL_PRINT = re.compile(rf"(?<=\n){SMALL_PRINT}")
_ESCAPE = re.compile(r"\\([\\*_~|`\[\]<#>+.:-])")


def file_line(path: str) -> str:
    return f"📎 {harmless(path)}"


def with_local_times(text: str) -> str:
    def local(moment: re.Match[str]) -> str:
        return time.strftime(_MOMENT_FORMATS.get(moment[2], "%Y-%m-%d %H:%M"), time.localtime(int(moment[1])))

    return _MOMENT.sub(local, text)


def as_plain_text(text: str) -> str:
    """Ordinary Markdown stays, and code is left as it is."""
    text, pieces, done = "\n" + harmless(text), [], 0
    for code in find_code(text):
        pieces += [_prose(text[done : code.start]), text[code.start : code.end]]
        done = code.end
    return "".join([*pieces, _prose(text[done:])])[1:]


def _prose(text: str) -> str:
    return _ESCAPE.sub(r"\1", with_local_times(_SMALL_PRINT.sub("", text)))
