"""`threadwright`: reads the arguments, runs one command, and turns a failure into a line and an exit code."""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import NoReturn

from bot.cli import gateway, pairing, tasks
from bot.core.errors import ConfigError, UserError
from storage.errors import StoreError

FAILED = 1
WRONG_USAGE = 2
BAD_CONFIG = 78  # service managers are told not to restart on it
INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(WRONG_USAGE, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def main() -> None:
    arguments = _parser().parse_args()
    try:
        arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # a reader such as `head` has seen enough
        os._exit(0)  # a normal exit would try to write the rest again
    except (UserError, StoreError) as error:
        print(error, file=sys.stderr)
        if getattr(arguments, "json", False):
            print(json.dumps({"ok": False, "error": {"message": str(error)}}))
        sys.exit(BAD_CONFIG if isinstance(error, ConfigError) else FAILED)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def _parser() -> argparse.ArgumentParser:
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
        epilog="With no command, runs the bot.",
    )
    parser.set_defaults(run=gateway.run_for_newcomer)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    gateway.declare(commands.add_parser("gateway", parents=[common], help="run the bot"))
    tasks.declare(commands.add_parser("tasks", parents=[common], help="list sub-agent tasks"))
    pairing.declare(commands.add_parser("pairing", parents=[common], help="approve who may send DMs"))
    return parser
