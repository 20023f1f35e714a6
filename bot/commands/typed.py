"""Reads a command that was typed as a message."""

import re

from bot.commands.catalogue import COMMANDS, GROUPS
from bot.commands.command import Command, Option
from bot.core.command_names import command_in
from bot.core.errors import UserError

Values = dict[str, str | int | bool]

LONGEST_COMMAND = 200_000

_WORD = re.compile(r"""["“]([^"”]*)["”](?:\s+|$)|(\S*)\s*""")
# Phones turn a double hyphen into a dash.
_FLAG = r"""(?:--|—)([a-z]+)(?:[= ] *(?:["“]([^"”]*)["”]|([^\s"“—-]\S*)))?"""
_FIRST_FLAG = re.compile(rf"{_FLAG}\s+")
_LAST_FLAG = re.compile(rf"(?:^|\s){_FLAG}$")
_FLAG_REACH = 300
_TRUTHS = {"": True, "true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def is_command(text: str) -> bool:
    return command_in(text) is not None


def parse(text: str) -> tuple[Command, Values]:
    if len(text) > LONGEST_COMMAND:
        raise UserError(f"A command can be at most {LONGEST_COMMAND:,} characters long.")
    command, rest = _command(text.strip())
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
        written[words[-1]], rest = rest if more or options[words[-1]].about.keeps_quotes else word, ""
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


def _command(text: str) -> tuple[Command, str]:
    word, rest = _first_word(text)
    name = word.lower().strip("/:")
    if name not in GROUPS:
        return COMMANDS[name], rest
    action, rest = _first_word(rest)
    if command := COMMANDS.get(f"{name} {action.lower() or 'list'}"):
        return command, rest
    actions = (full.partition(" ")[2] for full in COMMANDS if full.startswith(f"{name} "))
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
