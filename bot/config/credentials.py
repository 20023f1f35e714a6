"""Which provider keys each agent may use."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from bot.config.agents import DEFAULTS, Agent, Declared
from bot.config.model_names import provider_of
from bot.config.problems import KeyPath, Problems, dotted
from bot.config.providers import BUILT_IN, Provider
from bot.config.schema.secrets import Auth
from bot.config.secret_refs import SHAPE, Ref, Vault, parse_ref
from bot.config.secrets import secrets_in
from bot.config.sources import Sources
from bot.config.syntax import read_object
from bot.config.variables import WHERE_TO_SET, Unresolved

FILE_NAME = "auth-profiles.json"


def keys_by_agent(
    agents: Sequence[Declared], providers: Mapping[str, Provider], profiles: "Profiles"
) -> dict[str, dict[str, str]]:
    """An agent's own keys beat the default agent's, which beat those of the config and the environment."""
    common = {name: each.api_key.get_secret_value() for name, each in providers.items() if each.api_key}
    own = {agent.id: profiles.read(agent.agent_dir) for agent in agents}
    lent = own[agents[0].id]
    return {
        agent.id: common | ({} if agent.entry.auth.isolated else lent) | own[agent.id] for agent in agents
    }


def check_keys(
    agents: Iterable[Agent],
    providers: Mapping[str, Provider],
    keys: Mapping[str, Mapping[str, str]],
    problems: Problems,
) -> None:
    """An agent cannot do without its primary model. It can do without the others."""
    for agent in agents:
        if not agent.models and not problems.concern((*DEFAULTS, "model")):
            variables = ", ".join(each.key_variable for each in BUILT_IN.values() if each.default_model)
            problems.error(
                (*DEFAULTS, "model"),
                f"no model can be used; set one of {variables} {WHERE_TO_SET}, "
                'or name a model here as "provider/id"',
            )
        for ref in filter(None, (*agent.models, agent.subagents.model)):
            if not (provider := providers.get(provider_of(ref))):
                continue
            path: KeyPath = ("models", "providers", provider.id)
            if provider.cloud and provider.cloud.problem:
                complaint = f'agent "{agent.id}" cannot use {ref}, as {"; ".join(provider.cloud.problem)}'
            elif provider.needs_key and provider.id not in keys[agent.id]:
                path += ("apiKey",)
                complaint = (
                    f'agent "{agent.id}" has no key for {ref}; set {provider.key_variable} {WHERE_TO_SET}'
                )
            else:
                continue
            if agent.models[:1] == (ref,):
                problems.error(path, complaint)
            else:
                problems.warn(f"The {complaint}.")


class Profiles:
    """Reads agents' files, and adds every secret in them, used or not, to `secrets`."""

    def __init__(
        self, auth: Auth, vault: Vault, sources: Sources, secrets: set[str], problems: Problems
    ) -> None:
        self._first = [name for names in auth.order.values() for name in names]
        self._vault = vault
        self._sources = sources
        self._secrets = secrets
        self._problems = problems
        self._unresolved: list[tuple[str, KeyPath, str]] = []

    def read(self, agent_dir: Path) -> dict[str, str]:
        """Gives keys by provider id."""
        file = self._sources.note(agent_dir / FILE_NAME)
        if not file.is_file():
            return {}
        problems = Problems(file)
        document = read_object(file, problems)
        self._secrets.update(secrets_in(document))
        keys: dict[str, str] = {}
        for name, profile in _in_order(document, self._first, problems):
            match profile:
                case {"provider": str(provider), "keyRef": dict(written)} | {
                    "provider": str(provider),
                    "tokenRef": dict(written),
                }:
                    if not (ref := parse_ref(written)):
                        problems.error(("profiles", name), f"has a SecretRef that {SHAPE}")
                    elif provider.lower() not in keys:
                        keys[provider.lower()] = self._resolve(ref, provider.lower(), f"{name} in {file}")
                case {"provider": str(provider), "key": str(key)} | {
                    "provider": str(provider),
                    "token": str(key),
                }:
                    keys.setdefault(provider.lower(), key.strip())
                case {"type": "oauth"}:
                    self._problems.warn(
                        f"{file}: the OAuth profile {name} is ignored; only API keys are used."
                    )
                case _:
                    problems.error(
                        ("profiles", name), 'must be like {"type": "api_key", "provider": …, "key": …}'
                    )
        if problems:
            raise problems.failure(self._secrets)
        return {provider: key for provider, key in keys.items() if key}

    def report_unresolved(self, in_use: Collection[str]) -> None:
        """Going on with the next key would bill an account that the admin did not choose."""
        for provider, path, complaint in self._unresolved:
            if provider in in_use:
                self._problems.error(path, complaint)
            else:
                self._problems.warn(f"{dotted(path)}: {complaint}.")

    def _resolve(self, ref: Ref, provider: str, profile: str) -> str:
        try:
            return self._vault.resolve(ref)
        except Unresolved as unresolved:
            path = ("models", "providers", provider, "apiKey")
            self._unresolved.append((provider, path, f"the profile {profile} {unresolved}"))
            return ""


def _in_order(document: dict[str, Any], first: list[str], problems: Problems) -> list[tuple[str, object]]:
    """The profiles that the file's `order` names, then those in `first`, then the rest."""
    profiles, order = document.get("profiles"), document.get("order", {})
    if not isinstance(profiles, dict):
        if document:
            problems.error(("profiles",), "must be an object in { }")
        return []
    if not isinstance(order, dict) or not all(isinstance(names, list) for names in order.values()):
        problems.error(("order",), "must give a list of profile names for each provider")
        return []
    ranking = [name for names in order.values() for name in names] + first + list(profiles)
    return sorted(profiles.items(), key=lambda profile: ranking.index(profile[0]))
