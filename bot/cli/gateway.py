"""`threadwright gateway`, and `threadwright` alone."""

import os
import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from bot.config.locations import default_config, named_config
from bot.core.errors import ConfigError

if TYPE_CHECKING:
    from bot.config.config import Config

_HOW_TO_START = (
    "There is no Discord token. Run `threadwright setup` on a terminal, or make a bot at "
    "https://discord.com/developers/applications and put its token in DISCORD_BOT_TOKEN, "
    "in the environment or in {dotenv}."
)
_ALSO_A_MODEL = "A model's key goes there too, such as ANTHROPIC_API_KEY or OPENAI_API_KEY."


def declare(parser: ArgumentParser) -> None:
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> None:
    _serve(_load(arguments))


def run_for_newcomer(arguments: Namespace) -> None:
    if on_terminal():
        _guide(arguments)
        return
    # With nothing set, name both things that are needed, and no config file that does not exist.
    config_file = default_config(os.environ)
    dotenv = config_file.with_name(".env")
    has_files = named_config(getattr(arguments, "config", None), os.environ) or any(
        map(os.path.lexists, (config_file, dotenv))
    )
    if not (has_files or os.environ.get("DISCORD_BOT_TOKEN")):
        raise ConfigError(f"{_HOW_TO_START.format(dotenv=dotenv)} {_ALSO_A_MODEL}")
    config = _load(arguments)
    if not any(account.token for account in config.accounts.values()):
        raise ConfigError(_HOW_TO_START.format(dotenv=config.path.with_name(".env")))
    _serve(config)


def run_chat(arguments: Namespace) -> None:
    from bot.cli.chat import command as chat

    chat.run(arguments)


def on_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def _guide(arguments: Namespace) -> None:
    """A config file is the sign that setup has been done, by the command or by hand."""
    from bot.cli.setup import command as setup

    named = named_config(getattr(arguments, "config", None), os.environ)
    is_set_up = os.path.lexists(named or default_config(os.environ))
    try:
        config = _load(arguments)
    except ConfigError:
        if is_set_up:
            raise
    else:
        if any(account.enabled and account.token for account in config.accounts.values()):
            _serve(config)
            return
    if is_set_up:
        run_chat(arguments)
    else:
        setup.declare(parser := ArgumentParser())
        setup.run(parser.parse_args([], arguments))


def _load(arguments: Namespace) -> "Config":
    from bot.config.loading import load_config

    return load_config(getattr(arguments, "config", None))


def _serve(config: "Config") -> None:
    import uvloop

    from bot.gateway.serving import serve
    from bot.gateway.wiring import open_gateway

    uvloop.run(serve(config, open_gateway))
