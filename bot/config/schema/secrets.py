"""`secrets` and `auth`: where SecretRefs are looked up, and which of an agent's keys comes first."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from bot.config.schema.agents import Folder
from bot.config.schema.base import LowerName, Name, Range, Section

Source = Literal["env", "file", "exec"]


class SecretProvider(Section):
    source: Source
    allowlist: tuple[Name, ...] = ()  # the ids that may be asked for; empty allows all
    path: Folder | None = None
    mode: Literal["json", "singleValue"] = "json"
    command: Folder | None = None
    args: tuple[str, ...] = ()
    pass_env: tuple[Name, ...] = ()
    timeout_ms: Annotated[int, Range(1, 120_000)] = 5000

    @model_validator(mode="after")
    def _says_where(self) -> Self:
        if self.source == "file" and not self.path:
            raise ValueError('needs a path, as its source is "file"')
        if self.source == "exec" and not self.command:
            raise ValueError('needs a command, as its source is "exec"')
        return self


class SecretStores(Section):
    providers: dict[Name, SecretProvider] = Field(default_factory=dict)
    defaults: dict[Source, Name] = Field(default_factory=dict)  # for a ref that names no provider


class Auth(Section):
    order: dict[LowerName, tuple[Name, ...]] = Field(default_factory=dict)
