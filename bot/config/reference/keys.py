"""Joins each meaning to its place in the schema."""

from collections.abc import Iterator
from dataclasses import dataclass

from pydantic.json_schema import JsonSchemaValue

from bot.config.reference.meanings import meanings


@dataclass(frozen=True)
class Key:
    path: str  # such as `agents.list[].id`
    name: str
    section: str  # the name of the class that has it
    shape: JsonSchemaValue
    meaning: str


def keys(schema: JsonSchemaValue, example: str) -> Iterator[Key]:
    for steps, meaning in meanings(example):
        path, section, shape = "", "", schema
        for step in steps:
            section, shape = definition_of(shape), resolved(shape, schema)
            if not step:
                path, shape = f"{path}[]", shape["items"]
            elif step in shape["properties"]:
                path, shape = f"{path}.{step}", shape["properties"][step]
            else:
                path, shape = f"{path}.<id>", shape["additionalProperties"]
        yield Key(path[1:], steps[-1], section, shape, meaning)


def definition_of(shape: JsonSchemaValue) -> str:
    return str(shape.get("$ref", "")).rpartition("/")[2]


def resolved(shape: JsonSchemaValue, schema: JsonSchemaValue) -> JsonSchemaValue:
    if name := definition_of(shape):
        return resolved(schema["$defs"][name], schema)
    return resolved(shape["anyOf"][0], schema) if "anyOf" in shape else shape
