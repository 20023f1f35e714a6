"""A server's tools under names and schemas that every provider accepts. One bad one would fail all runs."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from hashlib import blake2b
from typing import Any

import jsonschema_rs
import orjson
from mcp_types import Tool as Listed

from bot.core.errors import UserError
from bot.core.markdown import shorten
from bot.core.quoting import defuse
from bot.models.interface import ToolSpec
from bot.tools.mcp.tool import Call, McpTool, absent

LONGEST_NAME = 64
LONGEST_DESCRIPTION = 2000
LARGEST_SCHEMA_BYTES = 20_000
MOST_SCHEMA_PARTS = 1000
DEEPEST_SCHEMA = 10

_CHOICES = ("anyOf", "oneOf", "allOf")
# The others cost tokens or are refused somewhere. The server enforces them all the same.
_PLAIN_KEYWORDS = ("type", "enum", "const", "default", "format", "minimum", "maximum")
_PARAMETER = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_TOO_LARGE = "its schema is too large"


def tools_from(
    listed: Iterable[Listed], prefix: str, call: Call, redact: Callable[[str], str]
) -> dict[str, McpTool]:
    by_own_name, tools = {tool.name: tool for tool in listed}, {}
    for own_name, name in _names(by_own_name, prefix).items():
        tool = by_own_name[own_name]
        try:
            schema = _parameters(orjson.loads(redact(orjson.dumps(tool.input_schema).decode())))
        except UserError as flaw:
            tools[name] = absent(name, str(flaw))
        except (TypeError, AttributeError, ValueError):
            tools[name] = absent(name, "its schema is not valid")
        else:
            spec = ToolSpec(name, _description(redact(tool.description or tool.title or "")), schema)
            tools[name] = McpTool(partial(call, own_name), described=spec, own_schema=tool.input_schema)
    return dict(sorted(tools.items()))


def _names(own_names: Iterable[str], prefix: str) -> dict[str, str]:
    """Policies ignore case, so names must differ in more than that."""

    def plain(own: str) -> str:
        return re.sub(r"[^A-Za-z0-9_-]", "-", own)

    names, taken = {}, set()
    for own in sorted(own_names, key=lambda own: (plain(own) != own, own)):
        name = prefix + plain(own)
        while len(name) > LONGEST_NAME or name.lower() in taken:
            name = f"{name[: LONGEST_NAME - 9]}-{blake2b((name + own).encode(), digest_size=4).hexdigest()}"
        taken.add(name.lower())
        names[own] = name
    return names


def _description(text: str) -> str:
    return defuse(shorten(text[: 2 * LONGEST_DESCRIPTION], LONGEST_DESCRIPTION))


def _parameters(written: dict[str, Any]) -> dict[str, Any]:
    """Providers take only a plain object at the top, so alternatives there are merged."""
    top = _Simplifier(written).simplify(written, ())
    properties, required = top.get("properties", {}), top.get("required", [])
    for choice in _CHOICES:
        for option in top.get(choice, ()):
            for name, part in option.get("properties", {}).items():
                known = properties.setdefault(name, part)
                if known != part:
                    properties[name] = {"allOf" if choice == "allOf" else "anyOf": [known, part]}
            required += option.get("required", []) if choice == "allOf" else []
    schema = {"type": "object", "properties": properties}
    if required:
        schema["required"] = list(dict.fromkeys(required))
    if not all(map(_PARAMETER.fullmatch, properties)):
        raise UserError("providers would refuse the name of one of its parameters")
    if len(orjson.dumps(schema)) > LARGEST_SCHEMA_BYTES:
        raise UserError(_TOO_LARGE)
    jsonschema_rs.meta.validate(schema)
    return schema


class _Simplifier:
    def __init__(self, root: dict[str, Any]) -> None:
        self._root = root
        self._parts = 0

    def simplify(self, part: Any, within: tuple[str, ...]) -> dict[str, Any]:
        """References are written out in place. What recurs, or lies too deep, may be anything."""
        self._parts += 1
        if self._parts > MOST_SCHEMA_PARTS:
            raise UserError(_TOO_LARGE)
        if not isinstance(part, dict) or len(within) > DEEPEST_SCHEMA:
            return {}
        reference = part.get("$ref", "")
        inner = partial(self.simplify, within=(*within, reference))
        kept = inner(self._target(reference)) if reference and reference not in within else {}
        kept |= {key: part[key] for key in _PLAIN_KEYWORDS if part.get(key) is not None}
        if description := part.get("description"):
            kept["description"] = _description(description)
        if properties := part.get("properties"):
            kept["properties"] = {name: inner(each) for name, each in properties.items()}
            if isinstance(required := part.get("required"), list):
                kept["required"] = [name for name in properties if name in required]
        if isinstance(values := part.get("additionalProperties"), dict):
            kept["additionalProperties"] = inner(values)
        if "array" in part.get("type", ()):
            kept["items"] = inner(part.get("items"))
        return kept | {key: [inner(option) for option in part[key]] for key in _CHOICES if part.get(key)}

    def _target(self, reference: str) -> Any:
        found: Any = self._root if reference.startswith("#/") else None
        for step in reference.split("/")[1:]:
            found = found.get(step) if isinstance(found, dict) else None
        return found
