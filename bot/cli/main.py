"""`threadwright`: reads the arguments, runs one command, and turns a failure into a line and an exit code."""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import NoReturn

from bot.cli import (
    backup,
    completion,
    cron,
    doctor,
    gateway,
    models,
    pairing,
    sessions,
    store,
    tasks,
    usage,
    worker,
)
from bot.cli.agent import command as agent
from bot.cli.chat import command as chat
from bot.cli.service import command as service
from bot.cli.setup import command as setup
from bot.core.encodings import is_misread
from bot.core.errors import ConfigError, Interrupted, UserError, WrongUsage
from storage.errors import StoreError

FAILED = 1
WRONG_USAGE = 2
BAD_CONFIG = 78  # service managers are told not to restart on it
INTERRUPTED = 130

_EXIT_CODES: dict[type[Exception], int] = {WrongUsage: WRONG_USAGE, ConfigError: BAD_CONFIG}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise WrongUsage(f"{self.prog}: {message}. See `{self.prog} --help`.")


def main() -> None:
    try:
        arguments = command_line().parse_args()
        _require_utf8(arguments)
        arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # a reader such as `head` has seen enough
        os._exit(0)  # a normal exit would try to write the rest again
    except (UserError, StoreError) as error:
        _fail(str(error), _EXIT_CODES.get(type(error), FAILED))
    except OSError as error:
        if not error.filename:
            raise
        _fail(f"{error.filename!r} cannot be used: {error.strerror}.", FAILED)
    except Interrupted as interruption:
        _fail("Interrupted.", 128 + interruption.signal_number)
    except KeyboardInterrupt:
        _fail("Interrupted.", INTERRUPTED)


def _require_utf8(arguments: argparse.Namespace) -> None:
    for value in vars(arguments).values():
        if isinstance(value, str) and is_misread(value):
            raise WrongUsage("An argument is in another encoding, such as Windows-1252; give it as UTF-8.")


def _fail(message: str, code: int) -> NoReturn:
    print(message, file=sys.stderr)
    if "--json" in sys.argv:
        print(
            json.dumps({"ok": False, "status": "error", "error": {"type": "cli_error", "message": message}})
        )
    sys.exit(code)


def command_line() -> argparse.ArgumentParser:
    common = _Parser(add_help=False)
    common.add_argument(
        "--config",
        type=Path,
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
    gateway.declare(commands.add_parser("gateway", parents=[common], help="run the bot"))
    chat.declare(commands.add_parser("chat", parents=[common], help="talk to the bot in this terminal"))
    setup.declare(commands.add_parser("setup", parents=[common], help="make the bot and choose its model"))
    doctor.declare(commands.add_parser("doctor", parents=[common], help="check that everything works"))
    agent.declare(commands.add_parser("agent", parents=[common], help="run one turn, for a script"))
    sessions.declare(commands.add_parser("sessions", parents=[common], help="look after conversations"))
    tasks.declare(commands.add_parser("tasks", parents=[common], help="list, watch or stop sub-agent tasks"))
    usage.declare(commands.add_parser("usage", parents=[common], help="show what the models have cost"))
    cron.declare(commands.add_parser("cron", parents=[common], help="schedule tasks, and control them"))
    models.declare(commands.add_parser("models", parents=[common], help="list the models that can be used"))
    pairing.declare(commands.add_parser("pairing", parents=[common], help="approve who may send DMs"))
    worker.declare(commands.add_parser("worker", parents=[common], help="run sub-agents for a gateway"))
    store.declare(commands.add_parser("store", parents=[common], help="move the store to PostgreSQL"))
    backup.declare(commands.add_parser("backup", parents=[common], help="copy the state, or restore a copy"))
    service.declare(commands.add_parser("service", parents=[common], help="run under systemd or launchd"))
    completion.declare(commands.add_parser("completion", help="print a shell's completion script"), parser)
    return parser
