"""Reads a command that was typed as a message."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from bot.core.errors import UserError

if TYPE_CHECKING:  # the command-line clients import this module, and must start quickly
    from bot.commands.command import Command, Option

Values = dict[str, str | int | bool]

LONGEST_COMMAND = 200_000

_NAME = re.compile(r"/([a-zA-Z]+):?(?:\s|$)")
_WORD = re.compile(r"""["“]([^"”]*)["”](?:\s+|$)|(\S*)\s*""")
# Phones turn a double hyphen into a dash.
_FLAG = r"""(?:--|—)([a-z]+)(?:[= ] *(?:["“]([^"”]*)["”]|([^\s"“—-]\S*)))?"""
_FIRST_FLAG = re.compile(rf"{_FLAG}\s+")
_LAST_FLAG = re.compile(rf"(?:^|\s){_FLAG}$")
_FLAG_REACH = 300
_TRUTHS = {"": True, "true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def command_word(text: str) -> str | None:
    """Return the word after a leading slash, whether or not it is a command. `/etc/hosts` has none."""
    return found[1].lower() if (found := _NAME.match(text)) else None


def matching(commands: Mapping[str, Command], text: str) -> list[Command]:
    """Return the command that the text begins with, or all of its group. For a message, return none."""
    word = command_word(text)
    return [it for it in commands.values() if it.name.partition(" ")[0] == word] if word else []


def parse(commands: Mapping[str, Command], text: str) -> tuple[Command, Values]:
    """Read the command and its options from a text that has `matching` commands."""
    if len(text) > LONGEST_COMMAND:
        raise UserError(f"A command can be at most {LONGEST_COMMAND:,} characters long.")
    command, rest = _command(commands, text.strip())
    options = {option.name: option for option in command.options}
    words = [name for name in command.positional if options[name].type is str]
    written: dict[str, str] = {}
    for name in words[:-1]:
        written[name], rest = _first_word(rest)
    rest = _take_flags(rest, {name: options[name] for name in options.keys() - words}, written)
    for name in reversed(command.positional[len(words) :]):
        rest = _take_last_word(rest, options[name], written, may_be_all=not words)
    if words and rest:
        word, more = _first_word(rest)
        written[words[-1]], rest = rest if more or options[words[-1]].hints.keeps_quotes else word, ""
    if rest or any(option.required and not written.get(option.name) for option in command.options):
        raise UserError(f"Type it like this: `{command.usage}`")
    return command, {name: _value(options[name], value) for name, value in written.items()}


def _take_flags(text: str, flags: dict[str, Option], written: dict[str, str]) -> str:
    """Flags count only at either end, so a task can speak of `--model` without losing those words."""
    while (flag := _LAST_FLAG.search(text, max(0, len(text) - _FLAG_REACH))) and flag[
        1
    ] in flags.keys() - written:
        written[flag[1]], text = flag[2] or flag[3] or "", text[: flag.start()].rstrip()
    while (flag := _FIRST_FLAG.match(text)) and flag[1] in flags.keys() - written:
        value, end = flag[2] or flag[3] or "", flag.end()
        if (
            flags[flag[1]].type is bool
            and text[flag.end(1)] != "="
            and value.lower() not in ("true", "false")
        ):
            value, end = "", flag.end(1)  # the word after a switch begins the text
        written[flag[1]], text = value, text[end:].lstrip()
    return text


def _take_last_word(text: str, option: Option, written: dict[str, str], *, may_be_all: bool) -> str:
    """A number stands for itself, and a switch is turned on by its name: `/subagents log 2 50 tools`."""
    before, _, word = text.rpartition(" ")
    fits = word.isdecimal() if option.type is int else word.lower() == option.name
    if not (before or may_be_all) or not fits or option.name in written:
        return text
    written[option.name] = word if option.type is int else "true"
    return before.rstrip()


def _command(commands: Mapping[str, Command], text: str) -> tuple[Command, str]:
    word, rest = _first_word(text)
    name = word.lower().strip("/:")
    if name in commands:
        return commands[name], rest
    action, rest = _first_word(rest)
    if command := commands.get(f"{name} {action.lower() or 'list'}"):
        return command, rest
    actions = (full.partition(" ")[2] for full in commands if full.startswith(f"{name} "))
    raise UserError(f"`/{name}` goes on with one of: {', '.join(actions)}.")


def _first_word(text: str) -> tuple[str, str]:
    word = _WORD.match(text)
    assert word
    return word[1] or word[2] or "", text[word.end() :]


def _value(option: Option, text: str) -> str | int | bool:
    if option.type is str and text:
        return text
    if option.type is int and text.isdecimal() and len(text) < 10:
        return int(text)
    if option.type is bool and text.lower() in _TRUTHS:
        return _TRUTHS[text.lower()]
    wanted = {str: "a value", int: "a number", bool: "true or false"}[option.type]
    raise UserError(f"`--{option.name}` needs {wanted}.")
