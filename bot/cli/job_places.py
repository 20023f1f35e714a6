"""Where a job that is made on the command line reports."""

import uvloop

from bot.config.config import Config
from bot.core.errors import UserError, WrongUsage
from bot.core.routes import TERMINAL, Route
from bot.core.targets import Target, parse_target


def place_of(config: Config, written: str, account: str | None) -> Route | None:
    """None for the terminal, whose route is named after its conversation."""
    if written == TERMINAL:
        return None
    target = parse_target(written)
    if route := target and uvloop.run(_look_up(config, target, account or config.default_account)):
        return route
    raise WrongUsage(f"--to {written!r} was not found. Use channel:<id>, user:<id>, #name or terminal.")


async def _look_up(config: Config, target: Target, account: str) -> Route | None:
    from bot.gateway.embedding import embedded

    async with embedded(config, discord_account=account) as (services, _):
        if not (channel := services.channels.get(f"discord:{account}")):
            raise UserError(f"The Discord account {account!r} is not set up. Add it, or use --to terminal.")
        return await channel.resolve(target)
