"""Regular expressions, on an engine whose time grows only in step with the text."""

from typing import Any, Protocol

import re2

from bot.core.errors import UserError
from bot.core.markdown import shorten

LARGEST_PROGRAM = 5000  # RE2's instructions: each may cost a step for every byte


class Pattern(Protocol):
    def search(self, text: bytes, pos: int = 0, endpos: int | None = None) -> Any: ...


def regex(written: str, *, ignore_case: bool = False, largest: int = LARGEST_PROGRAM) -> Pattern:
    options = re2.Options()
    options.log_errors, options.never_nl, options.never_capture = False, True, True
    options.case_sensitive, options.max_mem = not ignore_case, 1024 * 1024
    try:
        compiled = re2.compile(f"(?m){written}".encode(), options)
    except UnicodeEncodeError:
        raise UserError("Bad pattern: it holds half of a surrogate pair.") from None
    except re2.error as error:
        reason = shorten(error.args[0].decode(errors="replace").replace("(?m)", ""), 200)
        raise UserError(f"Bad pattern: {reason}. Use RE2: no look-around or backreferences.") from None
    if compiled.programsize > largest:
        raise UserError("The pattern is too complex. Use a simpler one.")
    pattern: Pattern = compiled
    return pattern
