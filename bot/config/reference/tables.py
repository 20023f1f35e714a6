"""The keys as Markdown, with a table for each top-level section."""

import json
import re
from itertools import groupby

from pydantic.json_schema import JsonSchemaValue

from bot.config.reference.keys import Key, definition_of, keys, resolved

_NOUNS = {"string": "text", "integer": "whole number", "boolean": "true or false"}


def tables(schema: JsonSchemaValue, example: str) -> str:
    lines = []
    for section, members in groupby(keys(schema, example), lambda key: re.split(r"\W", key.path)[0]):
        lines += ["", f"### `{section}`", "", "| Key | Type | Default | Meaning |", "|---|---|---|---|"]
        lines += [_row(key, schema) for key in members]
    return "\n".join(lines) + "\n"


def _row(key: Key, schema: JsonSchemaValue) -> str:
    default = _code(key.shape["default"]) if "default" in key.shape else ""
    meaning = re.sub(r"([*<|]|__)", r"\\\1", key.meaning)
    return f"| `{key.path}` | {_type(key.shape, schema)} | {default} | {meaning} |"


def _type(shape: JsonSchemaValue, schema: JsonSchemaValue) -> str:
    if definition_of(shape) == "Secret":
        return "secret"
    match resolved(shape, schema):
        case {"enum": values}:
            return ", ".join(map(_code, values))
        case {"const": value}:
            return _code(value)
        case {"items": item}:
            return f"list: {_type(item, schema)}"
        case {"type": ["string", "integer"]}:
            return "id"
        case {"type": str(kind), "minimum": low, **bounds}:
            limit = f"{low:g} to {bounds['maximum']:,.0f}" if "maximum" in bounds else f"from {low:g}"
            return f"{_NOUNS.get(kind, kind)}, {limit}"
        case other:
            kinds: list[str] = other["type"] if isinstance(other["type"], list) else [other["type"]]
            return " or ".join(_NOUNS.get(kind, kind) for kind in kinds)


def _code(value: object) -> str:
    return f"`{json.dumps(value)}`"
