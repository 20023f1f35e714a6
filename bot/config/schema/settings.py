"""The whole file, and its small sections."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, SecretStr, StrictBool
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from bot.config.schema.acp import Acp
from bot.config.schema.agents import Agents
from bot.config.schema.base import Amount, Range, Secret, Section, overlaid, section
from bot.config.schema.bindings import Binding
from bot.config.schema.browser import Browser
from bot.config.schema.conversation import Messages, Reset, ResetByType, ThreadBindings
from bot.config.schema.cron import Cron
from bot.config.schema.discord import Channels
from bot.config.schema.ids import ANY, OnDiscord, OwnerId, UserId
from bot.config.schema.mcp import Mcp
from bot.config.schema.models import Models
from bot.config.schema.plugins import Plugins
from bot.config.schema.secrets import Auth, SecretStores
from bot.config.schema.skills import Skills
from bot.config.schema.tools import Tools
from bot.core.routes import Route

DmScope = Literal["main", "per-peer", "per-channel-peer", "per-account-channel-peer"]


class Session(Section):
    dm_scope: DmScope = "per-channel-peer"
    retention_days: Amount = 90
    thread_bindings: ThreadBindings = section()
    reset: Reset | None = None
    reset_by_type: ResetByType = section()

    def reset_at(self, route: Route) -> Reset | None:
        by_type = self.reset_by_type
        own = by_type.direct if route.is_direct else by_type.thread if route.parent else by_type.group
        return overlaid(self.reset, own) if self.reset and own else own or self.reset


class CommandUsers(Section):
    """Without a list, all who are heard. An empty one admits nobody."""

    discord: Annotated[tuple[UserId, ...] | None, OnDiscord] = None

    @classmethod
    def respell(cls, written: dict[str, Any]) -> dict[str, Any]:
        """The list under "*" is for every service that has none of its own."""
        current = dict(written)
        if (shared := current.pop(ANY, None)) is not None and current.get("discord") is None:
            current["discord"] = shared
        return current

    def __contains__(self, user_id: str) -> bool:
        return self.discord is None or ANY in self.discord or user_id in self.discord


class Commands(Section):
    owner_allow_from: Annotated[tuple[OwnerId, ...], OnDiscord] = ()
    allow_from: CommandUsers = section()
    native: Literal[False, True, "auto"] = "auto"
    text: StrictBool = True


class Gateway(Section):
    port: Annotated[int, Range(0, 65535)] = 18799  # 0 takes any that is free


def _on_postgresql(url: SecretStr | None) -> SecretStr | None:
    if url and not url.get_secret_value().startswith(("postgresql://", "postgres://")):
        raise ValueError("must start with postgresql://; for SQLite, leave it out")
    return url


class Storage(Section):
    url: Annotated[Secret, AfterValidator(_on_postgresql)] = None
    lease_seconds: Annotated[float, Range(1, 600)] = 10


class Logging(Section):
    level: Literal["trace", "debug", "info", "warn", "error", "fatal", "silent"] = "info"
    console_style: Literal["pretty", "compact", "json"] = "pretty"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        frozen=True, case_sensitive=True, hide_input_in_errors=True, defer_build=True
    )

    agents: Agents = section()
    bindings: tuple[Binding, ...] = ()
    models: Models = section()
    session: Session = section()
    messages: Messages = section()
    commands: Commands = section()
    gateway: Gateway = section()
    storage: Storage = section()
    logging: Logging = section()
    tools: Tools = section()
    browser: Browser = section()
    skills: Skills = section()
    cron: Cron = section()
    mcp: Mcp = section()
    acp: Acp = section()
    channels: Channels = section()
    plugins: Plugins = section()
    auth: Auth = section()
    secret_stores: SecretStores = Field(default_factory=dict, validate_default=True, alias="secrets")

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # Only the file: a stray variable called `tools` or `session` must not change the bot.
        return (init_settings,)
