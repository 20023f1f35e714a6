"""Globs, as regular expressions."""

import re

from bot.core.errors import UserError
from bot.core.regexes import Pattern, regex

_GLOB_PART = re.compile(r"\*\*/|\*\*|\[[^\]]+\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_BRACES = {"{": "(?:", ",": "|", "}": ")"}


def split_glob(written: str) -> tuple[str, Pattern]:
    """The folder that it spells out at its start, and a pattern for the paths below that."""
    folder = written[: re.split(r"[*?\[{]", written, maxsplit=1)[0].rfind("/") + 1]
    parts, depth = [] if "/" in written else [_WILDCARDS["**/"]], 0
    for part in _GLOB_PART.findall(written.removeprefix(folder) or "**"):
        if part == "{" or (depth and part in _BRACES):
            depth += (part == "{") - (part == "}")
            parts.append(_BRACES[part])
        elif part.startswith("[") and len(part) > 1:
            parts.append(part.replace("[!", "[^", 1))
        else:
            parts.append(_WILDCARDS.get(part) or re.escape(part))
    if depth:
        raise UserError("Bad glob: a { is not closed.")
    return folder, regex(f"^{''.join(parts)}$")
