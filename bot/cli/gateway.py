"""`threadwright gateway`, and `threadwright` alone."""

import gc
from argparse import ArgumentParser, Namespace

from bot.core.errors import ConfigError

_HOW_TO_START = (
    "There is no Discord token. Make a bot at https://discord.com/developers/applications, "
    "and put its token in DISCORD_BOT_TOKEN, in the environment or in {dotenv}."
)


def declare(parser: ArgumentParser) -> None:
    parser.set_defaults(run=run)


def run_for_newcomer(arguments: Namespace) -> None:
    run(arguments, needs_discord=True)


def run(arguments: Namespace, *, needs_discord: bool = False) -> None:
    gc.disable()  # importing makes little garbage, and looking for it takes a fifth of the time

    import uvloop

    from bot.config.loading import load_config
    from bot.gateway.serving import serve

    config = load_config(getattr(arguments, "config", None))
    if needs_discord and not config.channels.discord.token:
        raise ConfigError(_HOW_TO_START.format(dotenv=config.path.with_name(".env")))
    uvloop.run(serve(config))
