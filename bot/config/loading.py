"""From a file and the environment to a `Config`, or to one error that lists all that is wrong."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bot.config.accounts import proxy_passwords, resolve_accounts
from bot.config.agents import AgentResolver, check_workspaces, declare_agents
from bot.config.config import Config
from bot.config.credentials import Profiles, check_keys, keys_by_agent
from bot.config.harnesses import check_harnesses
from bot.config.includes import with_includes
from bot.config.locations import default_config, named_config, state_folder
from bot.config.mentions import mention_patterns
from bot.config.model_names import ModelNames, provider_of
from bot.config.problems import KeyPath, Problems, dotted, redacted
from bot.config.providers import merge_providers
from bot.config.routing import check_bindings
from bot.config.schema.secrets import SecretStores
from bot.config.schema.settings import Settings
from bot.config.screening import Screening
from bot.config.secret_refs import Vault
from bot.config.secrets import secrets_in
from bot.config.sources import Sources
from bot.config.syntax import read_object
from bot.config.validation import validate
from bot.config.variables import check_growth, declared_variables, read_dotenv
from bot.config.web_search import with_search_provider
from bot.core.errors import ConfigError
from bot.core.redaction import Redactor
from bot.core.routes import asker_on


def load_config(path: Path | None = None, environ: Mapping[str, str] | None = None) -> Config:
    environ = os.environ if environ is None else environ
    named = named_config(path, environ)
    file = named or default_config(environ)
    return _load(file, state_folder(environ), environ, Sources(), must_exist=bool(named))


def reload_config(current: Config, sources: Sources) -> Config:
    """A file that is gone or empty is half saved. Its defaults could open what the admin had closed."""
    for file in current.sources.emptied():
        raise ConfigError(f"{file} is empty. If that is meant, leave a comment in it.")
    existed = current.sources.stamps.get(current.path) is not None
    return _load(current.path, current.state_dir, os.environ, sources, must_exist=existed)


def _load(
    file: Path, state_dir: Path, environ: Mapping[str, str], sources: Sources, *, must_exist: bool
) -> Config:
    problems = Problems(sources.note(file))
    # A broken link is a config that was meant to be there.
    document = read_object(file, problems) if must_exist or os.path.lexists(file) else {}
    dotenv = read_dotenv(sources.note(file.parent / ".env"))
    return _build(document, file, state_dir, environ, dotenv, sources, problems)


def config_from(
    data: dict[str, Any], *, state_dir: Path, file: Path | None = None, environ: Mapping[str, str] = {}
) -> Config:
    """As if `data` were in `file`, which by default is the config file in `state_dir`."""
    state_dir, sources = state_dir.absolute(), Sources()
    file = file or state_dir / "config.json5"
    return _build(data, sources.note(file), state_dir, environ, {}, sources, Problems(file))


def _build(
    document: dict[str, Any],
    file: Path,
    state_dir: Path,
    environ: Mapping[str, str],
    dotenv: Mapping[str, str],
    sources: Sources,
    problems: Problems,
) -> Config:
    document = with_includes(document, file, sources, problems)
    outer = {**dotenv, **environ}
    check_growth(document.get("env"), outer, file)
    variables = declared_variables(document.get("env", {}), outer, problems) | outer
    check_growth(document, variables, file)
    vault = Vault(_secret_stores(document, variables, problems), variables, file.parent, sources)
    screening = Screening(document, variables, vault, problems)
    if screening.ignored:
        problems.warn(f"Ignoring unknown keys in {file}: {', '.join(map(dotted, screening.ignored))}.")
    secrets = set(secrets_in([document, screening.known, dotenv, variables])) | vault.revealed
    settings = validate(screening.known, problems)
    if settings is None:
        raise problems.failure(secrets)

    secrets.update(it.url.get_secret_value() for it in settings.channels.others.values() if it.url)
    providers = merge_providers(settings.models, variables, problems)
    declared = declare_agents(
        settings.agents, file=file, state_dir=state_dir, environ=outer, problems=problems
    )
    profiles = Profiles(settings.auth, vault, sources, secrets, problems)
    keys = keys_by_agent(declared, providers, profiles)
    secrets |= vault.revealed
    secrets.update(secret for server in settings.mcp.servers.values() for secret in server.secrets())
    check_workspaces(declared, [file, state_dir, *sources.stamps], problems)
    # The machine's own cloud credentials are used only where the config asks for that.
    unasked = {name for name, each in providers.items() if each.cloud} - settings.models.providers.keys()
    keyless = {name for name, each in providers.items() if not each.needs_key}
    usable = (keyless - unasked).union(*keys.values())
    names = ModelNames(settings.agents.defaults, providers, usable & providers.keys(), problems)
    resolver = AgentResolver(settings.agents.defaults, list(keys), names, problems)
    agents = {agent.id: resolver.resolve(agent) for agent in declared}

    chosen = (ref for agent in agents.values() for ref in agent.models)
    in_use = {provider_of(ref) for ref in (*names.configured, *chosen)}
    _report_unset(screening.unset_secrets, settings, in_use, problems)
    profiles.report_unresolved(in_use)
    accounts = resolve_accounts(settings.channels.discord, settings.messages.group_chat, variables, problems)
    secrets |= proxy_passwords(accounts)
    check_bindings(settings.bindings, agents, accounts, problems)
    check_harnesses(settings.acp, declared, problems)
    check_keys(agents.values(), providers, keys, problems)
    tools = with_search_provider(settings.tools, variables, problems)
    patterns = mention_patterns(settings.messages.group_chat, declared, problems)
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
        storage=settings.storage,
        logging=settings.logging,
        tools=tools,
        browser=settings.browser,
        skills=settings.skills,
        cron=settings.cron,
        mcp=settings.mcp,
        acp=settings.acp,
        channels=settings.channels,
        plugins=settings.plugins,
        auth=settings.auth,
        secret_stores=settings.secret_stores,
        path=file,
        state_dir=state_dir,
        sources=sources,
        markers={
            (str(path[2]).strip().lower(), *path[3:]): marker
            for path, marker in screening.markers.items()
            if path[:2] == ("models", "providers")
        },
        warnings=[redacted(warning, secrets) for warning in problems.warnings],
        secrets=frozenset(secrets),
        redact=Redactor(secrets),
        owners=frozenset(asker_on("discord", owner) for owner in settings.commands.owner_allow_from),
        accounts=accounts,
        default_agent=agents[declared[0].id],
        agents_by_id=agents,
        mention_patterns=patterns,
        providers=providers,
        known_models=names.known(),
        _names=names,
        _keys=keys,
    )


def _secret_stores(
    document: dict[str, Any], variables: Mapping[str, str], problems: Problems
) -> SecretStores:
    """Read ahead of the rest, which refers to it."""
    if "secrets" in document:
        known = Screening({"secrets": document["secrets"]}, variables, None, problems).known
        if settings := validate(known, problems):
            return settings.secret_stores
    return SecretStores.model_construct()


def _report_unset(
    unset: Mapping[KeyPath, str], settings: Settings, in_use: set[str], problems: Problems
) -> None:
    discord = settings.channels.discord
    switched_off = {name for name, account in discord.accounts.items() if not account.enabled}
    for path, complaint in unset.items():
        match path:
            case ("channels", "discord", *_, "token" | "proxy") if not discord.enabled:
                pass
            case ("channels", "discord", "accounts", str(name), "token" | "proxy") if (
                name.lower() in switched_off
            ):
                pass
            case ("channels", name, "url" | "botToken") if name != "discord":
                if (section := settings.channels.others.get(str(name))) and section.enabled:
                    problems.warn(f"Nothing can be sent to {name}: {dotted(path)} {complaint}.")
            case ("tools", "web", "search", _) if not settings.tools.web.search.enabled:
                pass
            case ("models", "providers", str(provider_id), *_) if provider_id.lower() not in in_use:
                problems.warn(f"{dotted(path)} {complaint}.")
            case _:
                problems.error(path, complaint)
