"""The whole file, and its small sections."""

from typing import Annotated, Literal

from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from bot.config.schema.agents import Agents
from bot.config.schema.base import Amount, Range, Section, section
from bot.config.schema.bindings import Binding
from bot.config.schema.conversation import Messages, ThreadBindings
from bot.config.schema.discord import Channels
from bot.config.schema.ids import OnDiscord, OwnerId
from bot.config.schema.models import Models
from bot.config.schema.tools import Tools

DmScope = Literal["main", "per-peer", "per-channel-peer", "per-account-channel-peer"]


class Session(Section):
    dm_scope: DmScope = "per-channel-peer"
    retention_days: Amount = 90
    thread_bindings: ThreadBindings = section()


class Commands(Section):
    owner_allow_from: Annotated[tuple[OwnerId, ...], OnDiscord] = ()


class Gateway(Section):
    port: Annotated[int, Range(0, 65535)] = 18799  # 0 takes any that is free


class Logging(Section):
    level: Literal["trace", "debug", "info", "warn", "error", "fatal", "silent"] = "info"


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
    logging: Logging = section()
    tools: Tools = section()
    channels: Channels = section()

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
