"""Looks up SecretRefs. No message here quotes what a file held or a program printed."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, get_args

from bot.config.locations import expand
from bot.config.schema.secrets import SecretProvider, SecretStores, Source
from bot.config.secret_programs import output_of
from bot.config.secrets import secrets_in
from bot.config.sources import Sources
from bot.config.syntax import read_text
from bot.config.variables import Unresolved, Unset
from bot.core.errors import ConfigError

MANAGED = "secretref-managed"
SHAPE = 'must be like {source: "env", provider: "default", id: "NAME"}, with the source env, file or exec'


def env_marker(variable: str) -> str:
    return f"secretref-env:{variable}"


class Ref(NamedTuple):
    source: Source
    provider: str | None
    id: str

    @property
    def marker(self) -> str:
        return env_marker(self.id) if self.source == "env" else MANAGED


def parse_ref(written: Any) -> Ref | None:
    match written:
        case {"source": source, "id": str(name)} if name and source in get_args(Source):
            provider = written.get("provider")
            if isinstance(provider, str | None) and written.keys() <= set(Ref._fields):
                return Ref(source, provider, name)
    return None


class Vault:
    def __init__(
        self, stores: SecretStores, variables: Mapping[str, str], folder: Path, sources: Sources
    ) -> None:
        self.revealed: set[str] = set()
        self._stores = stores
        self._variables = variables
        self._folder = folder
        self._sources = sources
        self._answers: dict[Ref, str] = {}

    def resolve(self, ref: Ref) -> str:
        if ref not in self._answers:
            found = self._look_up(ref)
            if not (isinstance(found, str) and (secret := found.strip())):
                raise Unresolved(f'finds no text under "{ref.id}" in its {ref.source} provider')
            self._answers[ref] = secret
            self.revealed.update([secret, *secrets_in(secret, "token")])
        return self._answers[ref]

    def _look_up(self, ref: Ref) -> object:
        provider = self._provider(ref)
        if provider.allowlist and ref.id not in provider.allowlist:
            raise Unresolved(f'asks for "{ref.id}", which is not in the allowlist of its provider')
        match ref.source:
            case "env":
                if not self._variables.get(ref.id):
                    raise Unset(ref.id)
                return self._variables[ref.id]
            case "file":
                return self._from_file(provider, ref.id)
            case "exec":
                return self._from_program(provider, ref.id)

    def _provider(self, ref: Ref) -> SecretProvider:
        name = ref.provider or self._stores.defaults.get(ref.source, "default")
        provider = self._stores.providers.get(name)
        if provider and provider.source == ref.source:
            return provider
        if ref.source == "env" and name == "default":
            return SecretProvider.model_construct(source="env")
        raise Unresolved(f'needs secrets.providers.{name}, with the source "{ref.source}"')

    def _file(self, written: str | None) -> Path:
        return self._sources.note(expand(str(written), self._variables, beside=self._folder))

    def _from_file(self, provider: SecretProvider, pointer: str) -> object:
        file = self._file(provider.path)
        try:
            text = read_text(file)
        except ConfigError as error:
            raise Unresolved(f"needs its secrets file. {str(error).removesuffix('.')}") from None
        if provider.mode == "singleValue":
            if pointer != "value":
                raise Unresolved('must have the id "value", as the mode of its provider is singleValue')
            return text
        if not pointer.startswith("/"):
            raise Unresolved('must have a JSON pointer as its id, like "/lab/apiKey"')
        return _at(_json(text, str(file)), _steps(pointer))

    def _from_program(self, provider: SecretProvider, name: str) -> object:
        program = self._file(provider.command)
        request = {"protocolVersion": 1, "provider": self._name_of(provider), "ids": [name]}
        output = output_of(
            [str(program), *provider.args],
            json.dumps(request).encode(),
            {key: self._variables[key] for key in provider.pass_env if key in self._variables},
            provider.timeout_ms / 1000,
        )
        answer = _json(output, f"the output of {program}")
        if _at(answer, ["protocolVersion"]) != 1:
            raise Unresolved(f'needs {program} to print {{"protocolVersion": 1, "values": {{…}}}}')
        return _at(answer, ["values", name])

    def _name_of(self, provider: SecretProvider) -> str:
        return next(name for name, each in self._stores.providers.items() if each is provider)


def _json(text: str | bytes, origin: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    raise Unresolved(f"needs JSON in {origin}")


def _steps(pointer: str) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]


def _at(value: object, steps: list[str]) -> object:
    for step in steps:
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = value.get(step) if isinstance(value, dict) else None
    return value
