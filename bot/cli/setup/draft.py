"""The config and the secrets as setup has them so far, in memory."""

import os
import re
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl

from bot.config.config import Config
from bot.config.includes import with_includes
from bot.config.loading import config_from
from bot.config.locations import state_folder
from bot.config.problems import KeyPath, Problems
from bot.config.providers import BUILT_IN
from bot.config.secrets import secrets_in
from bot.config.sources import Sources
from bot.config.syntax import read_object
from bot.config.variables import read_dotenv
from bot.core.errors import ConfigError

TOKEN_VARIABLE = "DISCORD_BOT_TOKEN"
DEFAULT_MODEL = ("agents", "defaults", "model")
NOT_YET = "setup-has-not-asked-yet"


@dataclass
class Draft:
    file: Path
    document: dict[str, Any]
    on_disk: dict[str, Any] | None = None
    secrets: dict[str, str] = field(default_factory=dict)  # for the .env
    workspaces: dict[str, Path] = field(default_factory=dict)  # to copy, by agent id

    @classmethod
    def of(cls, file: Path) -> Self:
        if not os.path.lexists(file):
            return cls(file, {})
        document = read_object(file, problems := Problems(file))
        if problems:
            raise problems.failure()
        return cls(file, document, deepcopy(document))

    @property
    def dotenv(self) -> Path:
        return self.file.with_name(".env")

    @property
    def variables(self) -> dict[str, str]:
        return {**read_dotenv(self.dotenv), **self.secrets, **os.environ}

    def config(self) -> Config:
        return self._load({})

    def outline(self) -> Config:
        """The config as far as it does not hang on answers still to come. It must ask no model."""
        names = (TOKEN_VARIABLE, *(it.key_variable for it in BUILT_IN.values() if it.key_variable))
        stand_ins = {
            name: NOT_YET
            for name in names
            if not (self.get(("env", name)) or self.get(("env", "vars", name)))
        }
        try:
            return self._load(stand_ins)
        except ConfigError:
            if not self.get(DEFAULT_MODEL):
                raise
        (modelless := deepcopy(self)).set(DEFAULT_MODEL, {})
        return modelless._load(stand_ins)

    def get(self, path: tuple[str, ...]) -> Any:
        """A copy of the setting, whether the file itself has it or one that it includes."""
        return setting_in(with_includes(self.document, self.file, Sources(), Problems(self.file)), path)

    def set(self, path: tuple[str, ...], value: object) -> None:
        section = self.document
        for key in path[:-1]:
            section = section.setdefault(key, {})
        section[path[-1]] = value

    def set_secret(self, path: tuple[str, ...], secret: str) -> None:
        self.set(path, self._reference(path, secret, self.secrets))

    def remember(self, variable: str) -> None:
        """The next shell, or a service, may not have this environment."""
        if value := os.environ.get(variable):
            self.secrets[variable] = value

    def use_model(self, ref: str) -> None:
        """Any fallbacks stay."""
        has_parts = isinstance(self.get(DEFAULT_MODEL), dict)
        self.set((*DEFAULT_MODEL, "primary") if has_parts else DEFAULT_MODEL, ref)

    def move_secrets_out(self) -> None:
        self.document = self._without_secrets(self.document, ())

    def _without_secrets(self, value: Any, path: KeyPath) -> Any:
        if isinstance(value, dict):
            return {key: self._without_secrets(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._without_secrets(item, (*path, index)) for index, item in enumerate(value)]
        # The .env is taken literally, so a value that uses a variable would break there.
        if not isinstance(value, str) or "${" in value or not _holds_secret(path, value):
            return value
        # Nobody asked to replace an entry of the .env, and another setting may use it.
        return self._reference(path, value, read_dotenv(self.dotenv) | self.secrets)

    def _reference(self, path: KeyPath, secret: str, taken: dict[str, str]) -> str:
        name = variable_for(path)
        # The environment beats the .env, so a name that it holds otherwise is of no use.
        while {**taken, **os.environ}.get(name, secret) != secret:
            name = f"THREADWRIGHT_{name}"
        self.secrets[name] = secret
        return f"${{{name}}}"

    def _load(self, stand_ins: dict[str, str]) -> Config:
        environ = stand_ins | self.variables
        return config_from(self.document, state_dir=state_folder(os.environ), file=self.file, environ=environ)


def _holds_secret(path: KeyPath, text: str) -> bool:
    match path:
        case ("channels", _, "url"):  # Apprise has a token in any part of it
            return not text.startswith("$")
        case (*_, "url" | "baseUrl") if any(secrets_in(dict(parse_qsl(text.partition("?")[2])))):
            return True
    return any(secrets_in(text, next(key for key in reversed(path) if isinstance(key, str))))


def setting_in(document: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def variable_for(path: KeyPath) -> str:
    match path:
        case ("channels", "discord", "token"):
            return TOKEN_VARIABLE
        case ("channels", "discord", "accounts", account, "token"):
            path = ("discord", account, "token")
        case ("models", "providers", str(provider), "apiKey"):
            if provider in BUILT_IN and BUILT_IN[provider].key_variable:
                return BUILT_IN[provider].key_variable
            path = (provider, "api_key")
        case ("env", *_, name):
            path = (name,)
    return re.sub(r"[^A-Z0-9]+|^(?=\d)", "_", "_".join(map(str, path)).upper())
