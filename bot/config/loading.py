"""From a file and the environment to a `Config`, or to one error that lists all that is wrong."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bot.config.accounts import resolve_accounts
from bot.config.agents import AgentResolver, declare_agents
from bot.config.config import Config
from bot.config.credentials import check_keys, keys_by_agent
from bot.config.locations import default_config, named_config, state_folder
from bot.config.model_names import ModelNames, provider_of
from bot.config.problems import KeyPath, Problems, dotted, redacted
from bot.config.providers import merge_providers
from bot.config.routing import check_bindings
from bot.config.schema.settings import Settings
from bot.config.screening import Screening
from bot.config.secrets import secrets_in
from bot.config.syntax import read_object
from bot.config.validation import validate
from bot.config.variables import declared_variables, read_dotenv
from bot.core.redaction import Redactor
from bot.core.routes import asker_on


def load_config(path: Path | None = None, environ: Mapping[str, str] | None = None) -> Config:
    environ = os.environ if environ is None else environ
    named = named_config(path, environ)
    file = named or default_config(environ)
    problems = Problems(file)
    # A broken link is a config that was meant to be there.
    document = read_object(file, problems) if named or os.path.lexists(file) else {}
    dotenv = read_dotenv(file.parent / ".env")
    return _build(document, file, state_folder(environ), environ, dotenv, problems)


def config_from(data: dict[str, Any], *, state_dir: Path, environ: Mapping[str, str] = {}) -> Config:
    """As if `data` were the config file in `state_dir`."""
    file = state_dir.absolute() / "config.json5"
    return _build(data, file, file.parent, environ, {}, Problems(file))


def _build(
    document: dict[str, Any],
    file: Path,
    state_dir: Path,
    environ: Mapping[str, str],
    dotenv: Mapping[str, str],
    problems: Problems,
) -> Config:
    outer = {**dotenv, **environ}
    variables = declared_variables(document.get("env", {}), outer, problems) | outer
    screening = Screening(document, variables, problems)
    if screening.ignored:
        problems.warn(f"Ignoring unknown keys in {file}: {', '.join(map(dotted, screening.ignored))}.")
    secrets = set(secrets_in([document, screening.known, dotenv, variables]))
    settings = validate(screening.known, problems)
    if settings is None:
        raise problems.failure(secrets)

    providers = merge_providers(settings.models, variables, problems)
    declared = declare_agents(
        settings.agents, file=file, state_dir=state_dir, environ=outer, problems=problems
    )
    keys = keys_by_agent(declared, providers, secrets, problems)
    usable = {name for name, each in providers.items() if not each.needs_key}.union(*keys.values())
    names = ModelNames(settings.agents.defaults, providers, usable & providers.keys(), problems)
    resolver = AgentResolver(settings.agents.defaults, list(keys), names, problems)
    agents = {agent.id: resolver.resolve(agent) for agent in declared}

    in_use = {provider_of(ref) for ref in names.configured}
    _report_unset(screening.unset_secrets, settings, in_use, problems)
    accounts = resolve_accounts(settings.channels.discord, variables, problems)
    check_bindings(settings.bindings, agents, accounts, problems)
    check_keys(agents.values(), providers, keys, problems)
    if problems:
        raise problems.failure(secrets)
    return Config(
        agents=settings.agents.model_copy(update={"defaults": resolver.defaults}),
        bindings=settings.bindings,
        models=settings.models,
        session=settings.session,
        messages=settings.messages,
        commands=settings.commands,
        gateway=settings.gateway,
        logging=settings.logging,
        tools=settings.tools,
        channels=settings.channels,
        path=file,
        state_dir=state_dir,
        warnings=[redacted(warning, secrets) for warning in problems.warnings],
        secrets=frozenset(secrets),
        redact=Redactor(secrets),
        owners=frozenset(asker_on("discord", owner) for owner in settings.commands.owner_allow_from),
        accounts=accounts,
        default_agent=agents[declared[0].id],
        agents_by_id=agents,
        providers=providers,
        known_models=names.known(),
        _names=names,
        _keys=keys,
    )


def _report_unset(
    unset: Mapping[KeyPath, str], settings: Settings, in_use: set[str], problems: Problems
) -> None:
    discord = settings.channels.discord
    switched_off = {name for name, account in discord.accounts.items() if not account.enabled}
    for path, complaint in unset.items():
        match path:
            case ("channels", "discord", *_, "token") if not discord.enabled:
                pass
            case ("channels", "discord", "accounts", str(name), "token") if name.lower() in switched_off:
                pass
            case ("models", "providers", str(provider_id), "apiKey") if provider_id.lower() not in in_use:
                problems.warn(f"{dotted(path)} {complaint}.")
            case _:
                problems.error(path, complaint)
