"""Regular expressions and globs, on an engine whose time grows only in step with the text."""

import re
from typing import Any, Protocol

from bot.core.errors import UserError
from bot.core.markdown import shorten

LARGEST_PROGRAM = 5000  # RE2's instructions: each may cost a step for every byte

_GLOB_PART = re.compile(r"\*\*/|\*\*|\[[^\]]+\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_BRACES = {"{": "(?:", ",": "|", "}": ")"}


class Pattern(Protocol):
    def search(self, text: bytes, pos: int = 0) -> Any: ...


def regex(written: str, *, ignore_case: bool = False) -> Pattern:
    import re2

    options = re2.Options()
    options.log_errors, options.never_nl, options.never_capture = False, True, True
    options.case_sensitive, options.max_mem = not ignore_case, 1024 * 1024
    try:
        compiled = re2.compile(f"(?m){written}".encode(), options)
    except re2.error as error:
        reason = shorten(error.args[0].decode(errors="replace").replace("(?m)", ""), 200)
        raise UserError(f"Bad pattern: {reason}. Use RE2: no look-around or backreferences.") from None
    if compiled.programsize > LARGEST_PROGRAM:
        raise UserError("The pattern is too complex. Use a simpler one.")
    pattern: Pattern = compiled
    return pattern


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
