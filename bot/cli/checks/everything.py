"""All the checks, in the order in which `doctor` shows them."""

import asyncio
import os
from collections.abc import AsyncIterator
from pathlib import Path

from bot.channels.discord.probing import Login
from bot.cli.checks.audio import check_audio
from bot.cli.checks.browser import check_browser
from bot.cli.checks.coding_agents import check_coding_agents
from bot.cli.checks.discord_bot import (
    check_intent,
    check_interactions,
    check_invited,
    check_permissions,
    check_reports_channel,
    check_token,
)
from bot.cli.checks.finding import Finding
from bot.cli.checks.limits import check_limits
from bot.cli.checks.mcp import check_mcp
from bot.cli.checks.model import check_model, check_price, models_in_use
from bot.cli.checks.plugins import check_plugins
from bot.cli.checks.prompts import check_prompt_files
from bot.cli.checks.sandbox import check_sandbox
from bot.cli.checks.state import check_modes, check_store, check_writing
from bot.config.config import Config
from bot.config.loading import load_config
from bot.config.locations import default_config, named_config, state_folder
from bot.core.errors import ConfigError
from bot.core.routes import DEFAULT_ACCOUNT


async def check_everything(named: Path | None, *, fix: bool) -> AsyncIterator[Finding]:
    file, state_dir = named_config(named, os.environ) or default_config(os.environ), state_folder(os.environ)
    config, of_config = _check_config(named, file)
    for finding in [
        *of_config,
        *check_modes(state_dir, file, fix=fix),
        *check_writing(state_dir),
        *check_store(state_dir, config, fix=fix),
    ]:
        yield finding
    if not config:
        return
    yield await check_sandbox(config)
    yield await check_browser(config)
    for finding in (
        *check_audio(config),
        *check_limits(config),
        *check_prompt_files(config),
        *check_coding_agents(config),
    ):
        yield finding
    for finding in check_plugins(config):
        yield finding
    for finding in await check_mcp(config):
        yield finding
    async for finding in _check_accounts(config):
        yield finding
    tries = [check_model(config, ref, agent_id) for ref, agent_id in models_in_use(config).items()]
    for finding in await asyncio.gather(*tries):
        yield finding
    for ref in models_in_use(config):
        if warning := await check_price(config, ref):
            yield warning


def _check_config(named: Path | None, file: Path) -> tuple[Config | None, list[Finding]]:
    exists = os.path.lexists(file)
    try:
        config = load_config(named)
    except ConfigError as error:
        fix = "Correct that; Discord and the models are checked after it."
        return None, [Finding("config", "error", str(error), fix if exists else "Run `threadwright setup`.")]
    valid = f"{file} is valid." if exists else "There is no config file, so the defaults apply."
    warnings = [
        Finding("config", "warning", it, f"Correct or remove that in {file}.") for it in config.warnings
    ]
    return config, [Finding("config", "ok", valid), *warnings]


async def _check_accounts(config: Config) -> AsyncIterator[Finding]:
    logins = {
        name: Login(it.token.get_secret_value(), it.proxy_address)
        for name, it in config.accounts.items()
        if it.enabled and it.token
    }
    if not logins:
        yield Finding(
            "token", "warning", "The bot is not on Discord.", "To add it, run `threadwright setup`."
        )
    bots = []
    for name, login in logins.items():
        variable = "DISCORD_BOT_TOKEN or " if name == DEFAULT_ACCOUNT else ""
        finding, application = await check_token(login, f"put it in {variable}{config.key_of(name, 'token')}")
        yield finding
        if application:
            yield check_intent(application)
            yield check_invited(application)
            for finding in check_interactions(application):
                yield finding
            bots.append((login, application))
        if application and config.accounts[name].group_policy != "disabled":
            async for finding in check_permissions(login, application, config.accounts[name]):
                yield finding
    if bots and (reports := config.agents.defaults.subagents.announce_to):
        async for finding in check_reports_channel(bots, reports):
            yield finding
