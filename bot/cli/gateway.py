"""`threadwright gateway`, and `threadwright` alone."""

import gc
import os
from argparse import ArgumentParser, Namespace

from bot.config.locations import default_config, named_config
from bot.core.errors import ConfigError

_HOW_TO_START = (
    "There is no Discord token. Make a bot at https://discord.com/developers/applications, "
    "and put its token in DISCORD_BOT_TOKEN, in the environment or in {dotenv}."
)
_ALSO_A_MODEL = "A model's key goes there too, such as ANTHROPIC_API_KEY or OPENAI_API_KEY."


def declare(parser: ArgumentParser) -> None:
    parser.set_defaults(run=run)


def run_for_newcomer(arguments: Namespace) -> None:
    """With nothing set, names both things that are needed, and no config file that does not exist."""
    config_file = default_config(os.environ)
    dotenv = config_file.with_name(".env")
    has_files = named_config(getattr(arguments, "config", None), os.environ) or any(
        map(os.path.lexists, (config_file, dotenv))
    )
    if not (has_files or os.environ.get("DISCORD_BOT_TOKEN")):
        raise ConfigError(f"{_HOW_TO_START.format(dotenv=dotenv)} {_ALSO_A_MODEL}")
    run(arguments, needs_discord=True)


def run(arguments: Namespace, *, needs_discord: bool = False) -> None:
    gc.disable()  # importing makes little garbage, and looking for it takes a fifth of the time

    import uvloop

    from bot.config.loading import load_config
    from bot.gateway.serving import serve

    config = load_config(getattr(arguments, "config", None))
    if needs_discord and not any(account.token for account in config.accounts.values()):
        raise ConfigError(_HOW_TO_START.format(dotenv=config.path.with_name(".env")))
    uvloop.run(serve(config))
