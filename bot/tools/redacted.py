"""Keeps `[redacted]`, which a model sees in place of a secret, from being written in its place."""

import re
import shlex
from itertools import pairwise

from bot.core.errors import UserError
from bot.core.redaction import REDACTED, Redactor

STANDS_FOR_A_SECRET = f"{REDACTED} stands for a secret that you are not shown."

_SEARCHES = {"grep", "egrep", "fgrep", "rg", "cat", "cd", "cut", "find", "head", "ls", "tail", "wc"}
_CONNECTORS = {"|", "&&", "||", ";"}
_DISCARDED_OUTPUT = re.compile(r"\d?>\s*/dev/null|2>&1")


def check_content(old: bytes, new: bytes, redact: Redactor) -> None:
    """A file that really holds the word may keep it, but never gain one, nor trade a secret for one."""
    marker = REDACTED.encode()
    if marker not in new:
        return
    if new.count(marker) <= old.count(marker):
        changed = set(new.splitlines()).difference(old.splitlines())
        if not any(marker in line for line in changed) or _secrets(new, redact) >= _secrets(old, redact):
            return
    raise UserError(
        f"Nothing was written: {STANDS_FOR_A_SECRET} Edit only the text around it. "
        "For a copy that keeps the secret, copy the file with a command and edit the copy."
    )


def check_command(command: str, *inputs: str) -> None:
    """Only a search may name the word. Any other command would store it, or send it as a credential."""
    if any(REDACTED in text for text in inputs) or (REDACTED in command and not _only_searches(command)):
        raise UserError(
            f"Nothing was run: {STANDS_FOR_A_SECRET} Have the command take it from its file. "
            "If you do mean that word, use grep or edit."
        )


def _secrets(data: bytes, redact: Redactor) -> int:
    text = data.decode(errors="replace")
    return redact(text).count(REDACTED) - text.count(REDACTED)


def _only_searches(command: str) -> bool:
    lexer = shlex.shlex(_DISCARDED_OUTPUT.sub("", command.strip()), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        return False
    programs = {word for before, word in pairwise([";", *words]) if before in _CONNECTORS}
    writes = "\n" in command.strip() or any(word.strip("&") in (">", ">>", "-exec") for word in words)
    return programs <= _SEARCHES and not writes
