"""Commands such as `tasks list` and `tasks show`, whose flags may stand before or after the action."""

from argparse import SUPPRESS, Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bot.config.config import Config

Run = Callable[[Namespace], None]

NO_LIMIT = 2**62


class StorePath(Action):
    """Stores an argument as a `Path`, and has the shell complete it with the names of files."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, value: Any, flag: Any = None) -> None:
        setattr(namespace, self.dest, Path(value))

    @property
    def complete(self) -> object:
        """shtab reads this."""
        import shtab

        return shtab.FILE


class Actions:
    def __init__(self, parser: ArgumentParser, name: str, run: Run, summary: str) -> None:
        """The action given here is the one that the command means by itself."""
        parser.set_defaults(run=run)
        self._parser = parser
        self._actions = parser.add_subparsers(title="actions", metavar="ACTION")
        self._default = self.add(name, run, f"{summary} (the default)")
        _add_json(parser, default=False)

    def add(self, name: str, run: Run, summary: str) -> ArgumentParser:
        return add_action(self._actions.add_parser, name, run, summary)

    def add_flag_to_default(self, flag: str, **options: Any) -> None:
        self._parser.add_argument(flag, **options)
        options["default"] = SUPPRESS  # or it would undo a flag given before the action
        self._default.add_argument(flag, **options)


def add_action(
    add_parser: Callable[..., ArgumentParser], name: str, run: Run, summary: str
) -> ArgumentParser:
    action = add_parser(name, help=summary, description=summary)
    action.set_defaults(run=run)
    action.add_argument("--config", action=StorePath, default=SUPPRESS, metavar="FILE", help="the config")
    _add_json(action, default=SUPPRESS)
    return action


def positive(written: str) -> int:
    if not (written.isdecimal() and int(written)):
        raise ArgumentTypeError(f"{written!r} is not a whole number above 0")
    return min(int(written), NO_LIMIT)


def limit(written: str) -> int:
    return NO_LIMIT if written == "all" else positive(written)


def config_of(arguments: Namespace) -> "Config":
    from bot.config.loading import load_config
    from bot.gateway.logs import start_logging

    config = load_config(getattr(arguments, "config", None))
    start_logging("error", config.redact)
    return config


def _add_json(parser: ArgumentParser, default: object) -> None:
    parser.add_argument("--json", action="store_true", default=default, help="print only JSON")
