"""Walks the document beside the schema, filling in variables and secrets, and taking out unknown keys.

Sections that we ignore are never entered, so nothing in them can be an error.
"""

import re
from collections.abc import Mapping
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, SecretStr

from bot.config.problems import KeyPath, Problems
from bot.config.schema.base import Section
from bot.config.schema.outbound import Outbound, is_outbound
from bot.config.schema.settings import Settings
from bot.config.secret_refs import SHAPE, Vault, env_marker, parse_ref
from bot.config.unknown_keys import instead_of, intended_key, intended_tool, proper_place, restricts
from bot.config.variables import Unresolved, Unset, sole_variable, substitute

_NOT_SETTINGS = ("$schema", "env")
_LEFT_OUT = object()


class Screening:
    def __init__(
        self, document: dict[str, Any], variables: Mapping[str, str], vault: Vault | None, problems: Problems
    ) -> None:
        self.ignored: list[KeyPath] = []
        # Whether a missing secret matters is known only once the rest has been read.
        self.unset_secrets: dict[KeyPath, str] = {}
        self.markers: dict[KeyPath, str] = {}  # what may be shown in a secret's place
        self._switched_off: list[KeyPath] = []
        self._document = document
        self._variables = variables
        self._vault = vault
        self._problems = problems
        settings = {key: value for key, value in document.items() if key not in _NOT_SETTINGS}
        self.known: dict[str, Any] = self._section(Settings, settings, ())

    def _value(self, annotation: Any, written: Any, path: KeyPath) -> Any:
        kind = _bare(annotation)
        match written:
            case str():
                return self._text(kind, written, path)
            case dict() if kind is SecretStr or (kind is str and path[-2:-1] == ("headers",)):
                return self._secret(written, path)
            case dict() if isinstance(kind, type) and issubclass(kind, Section):
                return self._section(kind, self._respelled(kind, written, path), path)
            case dict() if get_origin(kind) is dict:
                members = written.items()
                return _kept(
                    {key: self._value(get_args(kind)[1], item, (*path, key)) for key, item in members}
                )
            case list() if get_origin(kind) is tuple:
                items = [self._value(get_args(kind)[0], item, (*path, n)) for n, item in enumerate(written)]
                return [None if item is _LEFT_OUT else item for item in items]
        return written

    def _secret(self, written: dict[str, Any], path: KeyPath) -> object:
        if not (ref := parse_ref(written)):
            self._problems.error(path, SHAPE)
            return _LEFT_OUT
        self.markers[path] = ref.marker
        if self._vault and not any(path[: len(off)] == off for off in self._switched_off):
            try:
                return self._vault.resolve(ref)
            except Unresolved as unresolved:
                self.unset_secrets[path] = str(unresolved)
        return _LEFT_OUT

    def _text(self, kind: Any, written: str, path: KeyPath) -> object:
        if kind is SecretStr and re.fullmatch(r"\$[A-Z_][A-Z0-9_]*", written):
            written = f"${{{written[1:]}}}"
        if path[-2:-1] == ("deny",) and path[0] != "plugins" and (tool := intended_tool(written)):
            self._problems.error(path, f"denies nothing; write {tool}, or {written}* for a plugin's tool")
        if variable := sole_variable(written):
            self.markers[path] = env_marker(variable)
        try:
            return substitute(written, self._variables)
        except Unset as unset:
            if kind is SecretStr:
                self.unset_secrets[path] = str(unset)
            else:
                self._problems.error(path, str(unset))
            return _LEFT_OUT

    def _section(self, model: type[BaseModel], written: dict[str, Any], path: KeyPath) -> dict[str, Any]:
        kinds = {field.alias or name: field.annotation for name, field in model.model_fields.items()}
        if path == ("channels",):
            kinds = {name: Outbound for name, value in written.items() if is_outbound(value)} | kinds
        if written.get("enabled") is False:
            self._switched_off.append(path)
        for key, value in written.items():
            if key not in kinds and model is Outbound:  # the rest is about who is heard there, and nobody is
                self.ignored.append((*path, key))
            elif key not in kinds:
                self._unknown((*path, key), value, [name for name in kinds if kinds[name] is not Outbound])
        return _kept(
            {
                key: self._value(kinds[key], value, (*path, key))
                for key, value in written.items()
                if key in kinds
            }
        )

    def _unknown(self, path: KeyPath, value: Any, known: list[str]) -> None:
        if restricts(path, value, self._document):
            self._problems.error(
                path, "is not enforced here, and ignoring it would open what it closes; remove it to go on"
            )
        elif place := proper_place(path, value):
            self._problems.error(path, f"has no effect here; move it under {place}")
        elif (instead := instead_of(path, value)) is not None:
            if instead:
                self._problems.warn(instead)
        elif intended := intended_key(path, known):
            self._problems.error(path, f"is not a known key; write {intended} if you meant that")
        else:
            self.ignored.append(path)

    def _respelled(self, model: type[Section], written: dict[str, Any], path: KeyPath) -> dict[str, Any]:
        try:
            return model.respell(written)
        except ValueError as conflict:
            self._problems.error(path, str(conflict))
            return {}


def _bare(annotation: Any) -> Any:
    """The type without its validators and its `| None`."""
    while get_origin(annotation) in (Annotated, Union, UnionType):
        annotation = get_args(annotation)[0]
    return annotation


def _kept(members: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in members.items() if value is not _LEFT_OUT}
