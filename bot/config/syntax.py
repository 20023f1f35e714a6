"""Reads a JSON5 file into plain data."""

import re
from pathlib import Path
from typing import Any

import json5

from bot.config.problems import KeyPath, Problems
from bot.core.encodings import is_misread, not_utf8
from bot.core.errors import ConfigError

MAX_BYTES = 1024 * 1024
MAX_SETTINGS = 150_000  # characters for the parser, which takes seconds for each megabyte
MAX_DEPTH = 20

SETTINGS_LIMIT = f"the limit of {MAX_SETTINGS:,} characters, not counting comments and indentation"

# Finds gaps, and ids that are used as bare keys, which JSON5 does not allow. The rest is stepped over.
_PART = re.compile(
    r"""  "(?:[^"\\\n]|\\.)*+"? | '(?:[^'\\\n]|\\.)*+'?
        | (?P<gap>(?:[ \t\n]++ | //[^\n\u2028\u2029]*+ | /\*.*?\*/)++) | /\*.*
        | (?<![\w$])(?P<id>[0-9]++)(?=\s*+:)""",
    re.VERBOSE | re.DOTALL,
)


def read_text(file: Path) -> str:
    try:
        with file.open(encoding="utf-8-sig", errors="surrogateescape") as stream:
            text = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read {file}: {error.strerror}.") from None
    if is_misread(text):
        raise ConfigError(not_utf8(file))
    if len(text.encode()) > MAX_BYTES:
        raise ConfigError(f"{file} is larger than the limit of {MAX_BYTES // 1024**2} MiB.")
    return text


def read_settings(file: Path) -> str:
    """The text without comments and indentation. All else stays on its line."""

    def plain(part: re.Match[str]) -> str:
        if part["gap"]:
            return "\n" * part[0].count("\n") or " "
        return f'"{part[0]}"' if part["id"] else part[0]

    return _PART.sub(plain, read_text(file))


def read_value(file: Path, problems: Problems, at: KeyPath = ()) -> Any:
    """Raises if nothing can be read. Duplicate keys only go to `problems`."""
    if len(text := read_settings(file)) > MAX_SETTINGS:
        raise ConfigError(f"{file} is larger than {SETTINGS_LIMIT}.")
    if not text.strip():
        return {}
    try:
        return _without_duplicates(_parse(text, file), at, problems)
    except RecursionError:
        raise ConfigError(f"{file} is nested deeper than the limit of {MAX_DEPTH} levels.") from None


def read_object(file: Path, problems: Problems) -> dict[str, Any]:
    if not isinstance(document := read_value(file, problems), dict):
        raise ConfigError(f"{file} must hold one object: put its keys between {{ and }}.")
    return document


def _parse(text: str, file: Path) -> Any:
    """Objects come back as tuples of pairs, which keep duplicate keys."""
    document, error, position = json5.parse(text, object_pairs_hook=tuple)
    if error:
        line = text.count("\n", 0, position) + 1
        raise ConfigError(f"{file}, line {line}: {_unexpected(text[position : position + 1])}.")
    return document


def _unexpected(character: str) -> str:
    if not character:
        return "the file ends too early; check for a missing }, ] or quote"
    if character == "\n":
        return "the line ends too early; check for a missing quote"
    # A letter or a digit may be part of a secret that lacks its quotes.
    shown = "text" if character.isalnum() else repr(character)
    return f"unexpected {shown}; check for a missing comma or bracket, and put text in straight quotes"


def _without_duplicates(parsed: Any, path: KeyPath, problems: Problems) -> Any:
    if not isinstance(parsed, list | tuple):
        return parsed
    if len(path) >= MAX_DEPTH:
        raise RecursionError
    if isinstance(parsed, list):
        return [_without_duplicates(item, (*path, index), problems) for index, item in enumerate(parsed)]
    members = {}
    for key, value in parsed:
        if key in members:
            problems.error((*path, key), "is a duplicate key; keep one")
        members[key] = _without_duplicates(value, (*path, key), problems)
    return members
