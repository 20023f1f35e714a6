"""`threadwright`: reads the arguments, runs one command, and turns a failure into a line and an exit code."""

import argparse
import json
import os
import sys
from collections.abc import Collection
from importlib import import_module
from typing import Any, NoReturn

from bot.cli import completion, gateway
from bot.cli.actions import StorePath
from bot.core.encodings import is_misread
from bot.core.errors import ConfigError, Interrupted, UserError, WrongUsage
from storage.errors import StoreError

FAILED = 1
WRONG_USAGE = 2
BAD_CONFIG = 78  # service managers are told not to restart on it
INTERRUPTED = 130

_EXIT_CODES: dict[type[Exception], int] = {WrongUsage: WRONG_USAGE, ConfigError: BAD_CONFIG}
_COMMANDS = {  # the module of each, and its line in the help
    "gateway": ("gateway", "run the bot"),
    "chat": ("chat.command", "talk to the bot in this terminal"),
    "setup": ("setup.command", "make the bot and choose its model"),
    "doctor": ("doctor", "check that everything works"),
    "agent": ("agent.command", "run one turn, for a script"),
    "sessions": ("sessions", "look after conversations"),
    "tasks": ("tasks", "list, watch or stop sub-agent tasks"),
    "runs": ("runs", "list or stop all work in progress"),
    "usage": ("usage", "show what the models have cost"),
    "cron": ("cron", "schedule tasks, and control them"),
    "models": ("models", "list the models that can be used"),
    "pairing": ("pairing", "approve who may send DMs"),
    "worker": ("worker", "run sub-agents for a gateway"),
    "store": ("store", "move the store to PostgreSQL"),
    "undo": ("undo", "take back what a run did to files"),
    "backup": ("backup", "copy the state, or restore a copy"),
    "service": ("service.command", "run under systemd or launchd"),
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # A script that relied on an abbreviation would break with the next flag that begins alike.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise WrongUsage(f"{self.prog}: {message}. See `{self.prog} --help`.")


def main() -> None:
    try:
        arguments = command_line(sys.argv).parse_args()
        _require_utf8(arguments)
        arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # a reader such as `head` has seen enough
        os._exit(0)  # a normal exit would try to write the rest again
    except (UserError, StoreError) as error:
        _fail(str(error), _EXIT_CODES.get(type(error), FAILED))
    except Interrupted as interruption:
        _fail("Interrupted.", 128 + interruption.signal_number)
    except KeyboardInterrupt:
        _fail("Interrupted.", INTERRUPTED)
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            _fail(f"{error.filename!r} cannot be used: {error.strerror}.", FAILED)
        _report_as_json(f"Threadwright failed with {type(error).__name__}. The details are on stderr.")
        raise


def _require_utf8(arguments: argparse.Namespace) -> None:
    for value in vars(arguments).values():
        if isinstance(value, str) and is_misread(value):
            raise WrongUsage("An argument is in another encoding, such as Windows-1252; give it as UTF-8.")


def _fail(message: str, code: int) -> NoReturn:
    print(message, file=sys.stderr)
    _report_as_json(message)
    sys.exit(code)


def _report_as_json(message: str) -> None:
    if "--json" in sys.argv:
        print(
            json.dumps({"ok": False, "status": "error", "error": {"type": "cli_error", "message": message}})
        )


def command_line(words: Collection[str] = _COMMANDS) -> argparse.ArgumentParser:
    """Loads only the commands that `words` name. The rest are just listed."""
    common = _Parser(add_help=False)
    common.add_argument(
        "--config",
        action=StorePath,
        default=argparse.SUPPRESS,
        metavar="FILE",
        help="the config (default: THREADWRIGHT_CONFIG, else ~/.threadwright/config.json5)",
    )
    parser = _Parser(
        prog="threadwright",
        parents=[common],
        description="A Discord agent bot that delegates slow work to sub-agents.",
        epilog="With no command, runs the bot, and sets it up first if need be.",
    )
    parser.set_defaults(run=gateway.run_for_newcomer)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, (module, about) in _COMMANDS.items():
        command = commands.add_parser(name, parents=[common], help=about)
        if name in words or "completion" in words:
            import_module(f"bot.cli.{module}").declare(command)
    completion.declare(commands.add_parser("completion", help="print a shell's completion script"), parser)
    return parser
