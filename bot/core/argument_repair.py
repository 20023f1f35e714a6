"""Brings a model's arguments into the shape of a JSON Schema, where they have one plain meaning.

Nothing is rejected here. What is doubtful is left as it is, for the tool's own check to report.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import orjson

from bot.core.sizes import nests_too_deeply
from bot.core.tool_names import folded

Json = dict[str, Any]
Aliases = Mapping[str, Collection[str]]

MAX_DEPTH = 10
MAX_ENCODINGS = 3

# What the tools of other agents, on which models were trained, call the same parameter.
_SYNONYMS = [
    set(map(folded, names.split()))
    for names in (
        "path file_path file filename target_file absolute_path",
        "oldText old_string old_str",
        "newText new_string new_str",
        "content contents text file_text",
        "message text content",
        "command cmd",
        "query q search_query search_term",
        "url uri link",
        "task prompt instructions",
    )
]
_LIST_IN_TEXT = re.compile(r"\A\[|[,\n]")
_WRAPPERS = ("arguments", "parameters", "params", "args", "input")
_JSON_TYPES = {
    dict: {"object"},
    list: {"array"},
    str: {"string"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    type(None): {"null"},
}
_ANY_TYPE = frozenset().union(*_JSON_TYPES.values())


def decode_arguments(written: str) -> Json | None:
    """The object in a call's arguments, even if it is encoded twice. `null` and "" mean no arguments."""
    value = _decoded(written)
    if _is_blank(value):
        return {}
    return value if isinstance(value, dict) else None


def repair(arguments: Json, schema: Json, aliases: Aliases | None = None) -> Json:
    """The arguments under the schema's names and in its types.

    A parameter is always known by its name in another case. One that is required or is a key of
    `aliases` is also known by its common synonyms, and by the names that are listed there.
    """
    repairer = _Repairer(schema)
    top = _only(repairer.options(schema), "object")
    if len(arguments) == 1 and _is_closed(top):
        ((key, value),) = arguments.items()
        if key in _WRAPPERS and key not in top["properties"] and isinstance(inner := _decoded(value), dict):
            arguments = inner
    return repairer.fit_object(arguments, top, aliases or {}, 0)


class _Repairer:
    """Walks a value beside its schema, which may be a server's and so hold anything."""

    def __init__(self, root: Json) -> None:
        self._root = root

    def options(self, schema: object) -> list[Json]:
        """The schemas that a value may meet, with references and choices resolved."""
        options: list[Json] = []
        pending, seen = [schema], set()
        while pending:
            part = pending.pop()
            if not isinstance(part, dict):
                options.append({})
            elif id(part) not in seen:
                seen.add(id(part))
                choices = [it for key in ("anyOf", "oneOf", "allOf") for it in _list(part.get(key))]
                choices += [self._target(part["$ref"])] if "$ref" in part else []
                pending += choices
                if not choices or part.keys() & {"type", "properties"}:
                    options.append(part)
        return options or [{}]

    def fit_object(self, value: Json, schema: Json, aliases: Aliases, depth: int) -> Json:
        if not isinstance(properties := schema.get("properties"), dict):
            return value
        required, fitted = _list(schema.get("required")), {}
        if _is_closed(schema):
            value = _renamed(value, properties, required, aliases)
        for name, item in value.items():
            options = self.options(properties.get(name))
            if name in required or not _is_blank(item) or _accepts(options, item):
                fitted[name] = self._fit(item, options, depth + 1)
        return fitted

    def _fit(self, value: Any, options: list[Json], depth: int) -> Any:
        if depth > MAX_DEPTH:
            return value
        if not _accepts(options, value):
            value = self._converted(value, options)
        if isinstance(value, dict):
            return self.fit_object(value, _only(options, "object"), {}, depth)
        if isinstance(value, list):
            items = self.options(_only(options, "array").get("items"))
            return [self._fit(item, items, depth + 1) for item in value]
        if isinstance(value, str):
            words = _list(_only(options, "string").get("enum"))
            alike = [word for word in words if isinstance(word, str) and word.lower() == value.lower()]
            return alike[0] if len(alike) == 1 else value
        return value

    def _converted(self, value: Any, options: list[Json]) -> Any:
        if type(value) is int and _accepts(options, ""):
            return str(value)
        if _accepts(options, decoded := _decoded(value)):
            return decoded
        if _accepts(options, []) and not _is_blank(value):
            items = self.options(_only(options, "array").get("items"))
            may_be_several = isinstance(value, str) and _LIST_IN_TEXT.search(value.strip())
            if not may_be_several and (_accepts(items, value) or _accepts(items, decoded)):
                return [value]
        return value

    def _target(self, reference: object) -> object:
        found: object = self._root if str(reference).startswith("#") else None
        for step in str(reference).split("/")[1:]:
            found = found.get(step) if isinstance(found, dict) else None
        return found


def _renamed(value: Json, properties: Json, required: list[Any], aliases: Aliases) -> Json:
    """A key that could mean two parameters keeps its name, and so do keys that disagree about one."""
    names = [*properties, *(name for name in aliases if name not in properties)]
    if not (unknown := [key for key in value if key not in names]):
        return value
    spelled, meant = defaultdict(set), defaultdict(set)
    for name in names:
        spelled[folded(name)].add(name)
        if name in required or name in aliases:
            synonyms = (it for group in _SYNONYMS if folded(name) in group for it in group)
            for other in (*synonyms, *aliases.get(name, ())):
                meant[folded(other)].add(name)
    keys_of = defaultdict(list)
    for key in unknown:
        targets = spelled.get(folded(key)) or meant.get(folded(key), set())
        if len(targets) == 1 and value[key] is not None:
            keys_of[next(iter(targets))].append(key)
    renamed = dict(value)
    for name, keys in keys_of.items():
        given = [value[key] for key in (*keys, name) if value.get(key) is not None]
        if all(it == given[0] for it in given):
            for key in keys:
                renamed[name] = renamed.pop(key)
    return renamed


def _decoded(value: Any) -> Any:
    """What a string holds as JSON. Anything else is returned as it is."""
    for _ in range(MAX_ENCODINGS):
        if not isinstance(value, str) or nests_too_deeply(value):
            break
        try:
            value = orjson.loads(value)
        except ValueError:
            break
    return value


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and value.strip() in ("", "null"))


def _is_closed(schema: Json) -> bool:
    """Whether a key that the object does not declare can only be a mistake."""
    takes_more = schema.get("additionalProperties", False) is not False or "patternProperties" in schema
    return isinstance(properties := schema.get("properties"), dict) and bool(properties) and not takes_more


def _types(schema: Json) -> Collection[object]:
    declared = schema.get("type")
    types = [declared] if isinstance(declared, str) else _list(declared) or _ANY_TYPE
    return [*types, "null"] if schema.get("nullable") else types


def _accepts(options: list[Json], value: object) -> bool:
    kinds = _JSON_TYPES.get(type(value), _ANY_TYPE)
    return any(kind in _types(option) for option in options for kind in kinds)


def _only(options: list[Json], kind: str) -> Json:
    """The one option of this type. With several, nothing is known."""
    matching = [option for option in options if kind in _types(option)]
    return matching[0] if len(matching) == 1 else {}


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
