"""The configuration as the rest of the bot reads it: checked, merged and resolved once."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from bot.config.accounts import path_of, removed_account
from bot.config.agents import Agent
from bot.config.model_names import ModelNames
from bot.config.problems import KeyPath, dotted
from bot.config.providers import Provider
from bot.config.routing import bound_agent
from bot.config.schema.acp import Acp
from bot.config.schema.agents import Agents
from bot.config.schema.bindings import Binding
from bot.config.schema.browser import Browser
from bot.config.schema.conversation import Messages
from bot.config.schema.cron import Cron
from bot.config.schema.discord import Account, Channels
from bot.config.schema.mcp import Mcp
from bot.config.schema.models import Models
from bot.config.schema.plugins import Plugins
from bot.config.schema.secrets import Auth, SecretStores
from bot.config.schema.settings import Commands, Gateway, Logging, Session, Storage
from bot.config.schema.skills import Skills
from bot.config.schema.tools import Tools
from bot.config.sources import Sources
from bot.core.places import Places
from bot.core.redaction import Redactor
from bot.core.regexes import Pattern
from bot.core.routes import LOCAL_ASKER, Route, asker_on
from bot.core.zones import machine_zone
from storage.location import Location

__all__ = ["Agent", "Config", "Provider"]


@dataclass(frozen=True, slots=True, eq=False)
class Config:
    agents: Agents
    bindings: tuple[Binding, ...]
    models: Models
    session: Session
    messages: Messages
    commands: Commands
    gateway: Gateway
    storage: Storage
    logging: Logging
    tools: Tools
    browser: Browser
    skills: Skills
    cron: Cron
    mcp: Mcp
    acp: Acp
    channels: Channels
    plugins: Plugins
    auth: Auth
    secret_stores: SecretStores

    path: Path  # the file need not exist
    state_dir: Path
    sources: Sources
    markers: Mapping[KeyPath, str]  # where secrets come from, by their path below `models.providers`
    warnings: list[str]
    secrets: frozenset[str] = field(repr=False)
    redact: Redactor = field(repr=False)
    owners: frozenset[str]  # as askers; without `ownerAllowFrom`, the Discord client fills them in
    accounts: Mapping[str, Account]  # the default one comes first
    default_agent: Agent
    agents_by_id: Mapping[str, Agent]
    mention_patterns: Mapping[str, Pattern]  # by agent id
    providers: Mapping[str, Provider]
    known_models: list[str]

    _names: ModelNames = field(repr=False)
    _keys: Mapping[str, Mapping[str, str]] = field(repr=False)
    _application_owners: tuple[str, ...] = ()
    places: Places = field(default_factory=Places, repr=False)  # the running bot fills it in

    def with_application_owners(self, user_ids: Collection[str]) -> Self:
        owners = frozenset(asker_on("discord", it) for it in self.commands.owner_allow_from or user_ids)
        return replace(self, owners=owners, _application_owners=tuple(user_ids))

    def succeeding(self, earlier: "Config") -> Self:
        """With what only the running bot knows. A secret that was replaced may still be good, and in use."""
        secrets = self.secrets | earlier.secrets
        hiding_both = replace(self, secrets=secrets, redact=Redactor(secrets), places=earlier.places)
        return hiding_both.with_application_owners(earlier._application_owners)

    def find_model(self, name: str, asker: str = LOCAL_ASKER) -> str | None:
        """An alias, an id or "provider/id" as "provider/id"; None if it is unknown or not allowed.

        Anyone but an owner may choose only a model that the config names.
        """
        return self._names.find(name, only_named=not self.is_owner(asker))

    def models_for(self, asker: str) -> list[str]:
        """The known models that this person may choose."""
        return [ref for ref in self.known_models if self.find_model(ref, asker)]

    @property
    def model_patterns(self) -> list[str]:
        """The allowlist's wildcards."""
        return self._names.patterns()

    @property
    def store(self) -> Location:
        url = self.storage.url
        return Location(self.state_dir, url.get_secret_value() if url else "", self.storage.lease_seconds)

    @property
    def timezone(self) -> str:
        """The name of the zone in which times are shown and read."""
        return self.agents.defaults.user_timezone or machine_zone()

    @property
    def default_account(self) -> str:
        return next(iter(self.accounts))

    def account(self, account_id: str) -> Account:
        return self.accounts.get(account_id) or removed_account(self.channels.discord)

    def is_owner(self, asker: str) -> bool:
        return asker == LOCAL_ASKER or asker in self.owners

    def approvers(self, account_id: str) -> list[str]:
        """The ids of those who decide on an account's approvals: the named ones first, then the owners."""
        settings = self.account(account_id).exec_approvals
        owners = sorted(owner.partition(":")[2] for owner in self.owners)
        return list(dict.fromkeys([*settings.approvers, *owners])) if settings.enabled else []

    def key_of(self, account_id: str, setting: str) -> str:
        """The key that an admin edits to change an account's setting."""
        return dotted(path_of(self.channels.discord, account_id, setting))

    def agent_for(self, route: Route, user_id: str, roles: Collection[str]) -> str | None:
        bound = bound_agent(self.bindings, self.default_account, route, user_id, roles)
        return bound or (None if self.agents.ownership == "explicit" else self.default_agent.id)

    def api_key(self, agent_id: str, provider_id: str) -> str | None:
        return self._keys.get(agent_id, {}).get(provider_id)
