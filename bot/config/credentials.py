"""Which provider keys each agent may use."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from bot.config.agents import DEFAULTS, Agent, Declared
from bot.config.model_names import provider_of
from bot.config.problems import Problems
from bot.config.providers import BUILT_IN, Provider
from bot.config.secrets import secrets_in
from bot.config.syntax import read_object
from bot.config.variables import WHERE_TO_SET

FILE_NAME = "auth-profiles.json"


def keys_by_agent(
    agents: Sequence[Declared], providers: Mapping[str, Provider], secrets: set[str], problems: Problems
) -> dict[str, dict[str, str]]:
    """An agent's own keys beat the default agent's, which beat those of the config and the environment."""
    common = {name: each.api_key.get_secret_value() for name, each in providers.items() if each.api_key}
    own = {agent.id: _read_profiles(agent.agent_dir, secrets, problems) for agent in agents}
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
            variables = ", ".join(each.key_variable for each in BUILT_IN.values() if each.key_variable)
            problems.error(
                (*DEFAULTS, "model"),
                f"no model can be used; set one of {variables} {WHERE_TO_SET}, "
                'or name a model here as "provider/id"',
            )
        for ref in filter(None, (*agent.models, agent.subagents.model)):
            provider = providers.get(provider_of(ref))
            if provider and provider.needs_key and provider.id not in keys[agent.id]:
                variable = BUILT_IN[provider.id].key_variable
                complaint = f'agent "{agent.id}" has no key for {ref}; set {variable} {WHERE_TO_SET}'
                if agent.models[:1] == (ref,):
                    problems.error(("models", "providers", provider.id, "apiKey"), complaint)
                else:
                    problems.warn(f"The {complaint}.")


def _read_profiles(agent_dir: Path, secrets: set[str], outer: Problems) -> dict[str, str]:
    """Gives keys by provider id, and adds every secret of the file, used or not, to `secrets`."""
    file = agent_dir / FILE_NAME
    if not file.is_file():
        return {}
    problems = Problems(file)
    document = read_object(file, problems)
    secrets.update(secrets_in(document))
    keys: dict[str, str] = {}
    for name, profile in _in_order(document, problems):
        match profile:
            case {"keyRef": dict()} | {"tokenRef": dict()}:
                problems.error(("profiles", name), "SecretRefs are not supported yet; write the key itself")
            case {"provider": str(provider), "key": str(key)} | {
                "provider": str(provider),
                "token": str(key),
            }:
                keys.setdefault(provider.lower(), key.strip())
            case {"type": "oauth"}:
                outer.warn(f"{file}: the OAuth profile {name} is ignored; only API keys are used.")
            case _:
                problems.error(
                    ("profiles", name), 'must be like {"type": "api_key", "provider": …, "key": …}'
                )
    if problems:
        raise problems.failure(secrets)
    return {provider: key for provider, key in keys.items() if key}


def _in_order(document: dict[str, Any], problems: Problems) -> list[tuple[str, object]]:
    """The profiles, with those that `order` names first."""
    profiles, order = document.get("profiles"), document.get("order", {})
    if not isinstance(profiles, dict):
        if document:
            problems.error(("profiles",), "must be an object in { }")
        return []
    if not isinstance(order, dict) or not all(isinstance(names, list) for names in order.values()):
        problems.error(("order",), "must give a list of profile names for each provider")
        return []
    ranking = [name for names in order.values() for name in names] + list(profiles)
    return sorted(profiles.items(), key=lambda profile: ranking.index(profile[0]))
