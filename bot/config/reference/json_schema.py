"""The JSON Schema for editors.

It only offers keys and checks types. Other keys pass, since OpenClaw's and older spellings load too.
"""

import json
from collections.abc import Iterator
from typing import Any, get_args

from pydantic.alias_generators import to_snake
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from bot.config.includes import INCLUDE
from bot.config.reference.keys import keys
from bot.config.schema.base import Section
from bot.config.schema.secrets import Source
from bot.config.schema.settings import Settings

_TEXT = {"type": "string"}
_SECRET = {"$ref": "#/$defs/Secret"}
_FILES = {"type": ["string", "array"]}
_INCLUDED = {"type": "object", "required": [INCLUDE]}
_SHARED = {
    "Secret": {
        "type": ["string", "object"],
        "properties": {"source": {"enum": get_args(Source)}, "provider": _TEXT, "id": _TEXT},
        "required": ["source", "id"],
    },
}


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        whole = super().model_schema(schema)
        others = {"additionalProperties": shape} if (shape := whole.get("additionalProperties")) else {}
        return {"type": "object", "properties": {**whole["properties"], INCLUDE: _FILES}} | others

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])  # a key is unset by leaving it out

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        described = super().default_schema(schema)
        return {key: value for key, value in described.items() if (key, value) != ("default", None)}

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        members = self.generate_inner(schema["values_schema"])
        return {"type": "object", "properties": {INCLUDE: _FILES}, "additionalProperties": members}

    def tuple_schema(self, schema: core_schema.TupleSchema) -> JsonSchemaValue:
        return {"anyOf": [super().tuple_schema(schema), _INCLUDED]}

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        kept = super().function_before_schema(schema)
        return {"type": ["string", "integer"]} if kept == _TEXT else kept  # an id


def json_schema(example: str) -> JsonSchemaValue:
    shapes = json.dumps(Settings.model_json_schema(schema_generator=_ForEditors))
    schema: JsonSchemaValue = json.loads(shapes, object_hook=_with_secret_refs)
    sections = schema["$defs"]
    sections["ProviderEntry"]["properties"]["headers"]["additionalProperties"] = _SECRET
    sections["ModelChoice"]["type"] = ["string", "object"]
    sections["Cost"] |= {"type": ["object", "number"], "minimum": 0, "maximum": 0}
    sections["Streaming"]["type"] = ["object", "string", "boolean"]
    for name in ("AgentSubagents", "Subagents"):
        sections[name]["properties"]["model"] = {"$ref": "#/$defs/ModelChoice"}
    schema["properties"]["env"] = {
        "type": "object",
        "properties": {"vars": {"type": "object", "additionalProperties": _TEXT}},
    }
    heading = {"$schema": _ForEditors.schema_dialect, "title": "Threadwright's config"}
    _describe(schema, example)
    return heading | schema | {"$defs": sections | _SHARED}


def _with_secret_refs(shape: JsonSchemaValue) -> JsonSchemaValue:
    return dict(_SECRET) if shape.get("format") == "password" else shape


def _describe(schema: JsonSchemaValue, example: str) -> None:
    """A key that several sections inherit is explained in only one of them."""
    classes = {each.__name__: each for each in _descendants(Section)}

    def origin(section: str, key: str) -> tuple[type[Section], str]:
        bases = (base for base in reversed(classes[section].__mro__) if issubclass(base, Section))
        return next((base for base in bases if to_snake(key) in base.model_fields), classes[section]), key

    explained = {}
    for key in keys(schema, example):
        key.shape["description"] = key.meaning
        if key.section:
            explained[origin(key.section, key.name)] = key.meaning
    for section, definition in schema["$defs"].items():
        for name, shape in definition["properties"].items():
            if meaning := explained.get(origin(section, name)):
                shape.setdefault("description", meaning)


def _descendants(base: type[Section]) -> Iterator[type[Section]]:
    for each in base.__subclasses__():
        yield each
        yield from _descendants(each)
