"""The JSON Schema for editors. `python -m bot.config.json_schema > config.schema.json` renews the file.

It only offers keys and checks types. Other keys pass, since OpenClaw's and older spellings load too.
"""

import json
from typing import Any, get_args

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from bot.config.includes import INCLUDE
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
        properties = super().model_schema(schema)["properties"]
        return {"type": "object", "properties": {**properties, INCLUDE: _FILES}}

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


def json_schema() -> str:
    schema = Settings.model_json_schema(schema_generator=_ForEditors)
    sections = schema["$defs"]
    for name in ("Account", "Discord"):
        sections[name]["properties"]["token"] = _SECRET
    sections["ProviderEntry"]["properties"]["apiKey"] = _SECRET
    sections["ProviderEntry"]["properties"]["headers"]["additionalProperties"] = _SECRET
    sections["ModelChoice"]["type"] = ["string", "object"]
    sections["Streaming"]["type"] = ["object", "string", "boolean"]
    for name in ("AgentSubagents", "Subagents"):
        sections[name]["properties"]["model"] = {"$ref": "#/$defs/ModelChoice"}
    schema["properties"]["env"] = {
        "type": "object",
        "properties": {"vars": {"type": "object", "additionalProperties": _TEXT}},
    }
    heading = {"$schema": _ForEditors.schema_dialect, "title": "Threadwright's config"}
    return json.dumps(heading | schema | {"$defs": sections | _SHARED}, indent=2)


if __name__ == "__main__":
    print(json_schema())
