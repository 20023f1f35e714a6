"""The flags of `threadwright agent`, checked before anything is sent."""

import hashlib
import io
import math
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from bot.cli.actions import StorePath
from bot.commands import typed
from bot.core.encodings import not_utf8
from bot.core.errors import WrongUsage
from bot.core.sizes import LARGEST_MESSAGE, check_size
from bot.core.thinking import THINKING_LEVELS

LONGEST_TIMEOUT = 365 * 86_400

_SELECTORS = ("to", "session_key", "session_id", "agent")
_PASSED_ON = (*_SELECTORS, "channel", "model", "thinking", "verbose", "deliver", "no_wait", "timeout")
_DELIVERY = ("reply_to", "reply_channel", "reply_account")


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    message = parser.add_mutually_exclusive_group(required=True)
    message.add_argument("-m", "--message", help="what to say")
    message.add_argument("--message-file", metavar="FILE", help="read it from a UTF-8 file; - is stdin")
    add("--agent", type=_name, metavar="ID", help="the agent; alone, its main session")
    add("--session-key", type=_name, metavar="KEY", help="agent:<id>:<rest>, or a bare key under the agent")
    add("--session-id", type=_name, metavar="ID", help="a session by its id")
    add("-t", "--to", type=_name, metavar="TARGET", help="the session of this recipient")
    add("--channel", type=_channel, help="the channel of --to, and of the delivery")
    add("--model", type=_name, help="for this run: provider/model, an id or an alias")
    add("--thinking", type=str.lower, choices=THINKING_LEVELS, help="for this run")
    add("--verbose", type=str.lower, choices=("on", "off"), help="show tool activity; kept on the session")
    add("--deliver", action="store_true", help="also send the reply, by default on the session's last route")
    add("--reply-to", type=_name, metavar="TARGET", help="channel:<id>, user:<id>, <#id>, <@id> or #name")
    add("--reply-channel", type=_channel, metavar="CHANNEL", help="the channel of the delivery")
    add("--reply-account", type=_name, metavar="ID", help="the bot account of the delivery")
    add("--no-wait", action="store_true", help="leave unfinished sub-agents to the gateway, and return")
    transport = parser.add_mutually_exclusive_group()
    transport.add_argument("--local", action="store_true", help="run embedded, without asking a gateway")
    transport.add_argument("--no-fallback", action="store_true", help="fail if there is no gateway")
    add("--timeout", type=_seconds, metavar="SECONDS", help="0 is none (default: the config's, else 600)")
    add("--idempotency-key", type=_name, metavar="KEY", help="a repeat gets the first run's result")
    add("--cwd", action=StorePath, metavar="FOLDER", help="run embedded, working in this folder")
    add("--output-schema", metavar="SCHEMA", help="a JSON Schema for the answer, or a file that holds one")
    add("--json", action="store_true", help="print one JSON object")


def request_from(arguments: Namespace) -> dict[str, Any]:
    given = vars(arguments)
    if not any(given[name] for name in _SELECTORS):
        raise WrongUsage("Say which session, with --agent, --session-key, --session-id or --to.")
    if arguments.cwd and arguments.no_fallback:
        raise WrongUsage("--cwd is for an embedded run, which --no-fallback forbids.")
    if arguments.no_wait and (arguments.local or arguments.cwd):
        raise WrongUsage("--no-wait needs a gateway: with --local or --cwd, sub-agents end with the run.")
    if arguments.cwd and not arguments.cwd.is_dir():
        raise WrongUsage(f"--cwd {arguments.cwd} is not a folder.")
    schema = arguments.output_schema
    if schema:
        is_inline = schema.lstrip().startswith("{")
        schema = _decoded(os.fsencode(schema), "--output-schema") if is_inline else _read(schema)
    if schema is not None and not schema.strip():
        raise WrongUsage("--output-schema is empty.")
    return {name: given[name] for name in (*_PASSED_ON, *_DELIVERY)} | {
        "run_id": new_run_id(arguments.idempotency_key),
        "message": _message(arguments),
        "cwd": str(arguments.cwd.resolve()) if arguments.cwd else None,
        "output_schema": schema,
    }


def new_run_id(idempotency_key: str | None = None) -> str:
    digits = hashlib.sha256(idempotency_key.encode()).hexdigest() if idempotency_key else os.urandom(16).hex()
    return "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:32]))


def _message(arguments: Namespace) -> str:
    if arguments.message is None:
        text = _read(arguments.message_file)
    else:
        text = _decoded(os.fsencode(arguments.message), "--message")
    if not (text := text.strip("\n")).strip():
        raise WrongUsage("The message is empty.")
    _refuse_command(text.lstrip())
    return text


def _refuse_command(text: str) -> None:
    if not (word := typed.command_word(text)):
        return
    # Slow, so only for a message that looks like a command.
    from bot.commands.catalogue import COMMANDS

    if commands := typed.matching(COMMANDS, text):
        instead = next((it.shell for it in commands if it.shell), "it in Discord or threadwright chat")
        raise WrongUsage(f"/{word} is a chat command, not a message; use {instead}.")


def _read(name: str) -> str:
    try:
        with sys.stdin.buffer if name == "-" else Path(name).expanduser().open("rb") as file:
            data = file.read(LARGEST_MESSAGE + 1)
    except OSError as error:
        raise WrongUsage(f"Cannot read {name}: {error.strerror}.") from None
    check_size(data, name := "The input" if name == "-" else name)
    return _decoded(data, name)


def _decoded(data: bytes, name: str) -> str:
    try:
        if b"\0" not in data:
            return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError:
        pass
    raise WrongUsage(not_utf8(name))


def _name(written: str) -> str:
    if not written.strip() or not written.isprintable():
        raise ArgumentTypeError("must be one line of text, and not blank")
    return written.strip()


def _channel(written: str) -> str | None:
    """OpenClaw's scripts may spell the default out, as `last`."""
    return None if written.lower() == "last" else _name(written)


def _seconds(written: str) -> float:
    try:
        seconds = float(written)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds <= LONGEST_TIMEOUT:
        raise ArgumentTypeError("must be a number of seconds, from 0 up to a year")
    return seconds
