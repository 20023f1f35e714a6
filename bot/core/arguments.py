"""Arguments that a model writes: their schema, and a check that tells it how to do better."""

from contextlib import suppress
from typing import Any, ClassVar, Self

import orjson
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from bot.core.argument_repair import Aliases, decode_arguments, repair
from bot.core.errors import UserError
from bot.core.markdown import shorten

# Checked all the same, but not worth their tokens on every call.
_BOUNDS = {"minLength", "maxLength", "minItems", "maxItems", "minimum", "maximum"}
_UNSPOKEN = {"title", "default", "additionalProperties", *_BOUNDS}


class Arguments(BaseModel):
    """A tool's parameters, as the fields of a subclass."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
    )
    # Parameters that prompts written for OpenClaw ask for, and that nothing is lost without.
    ignored: ClassVar[tuple[str, ...]] = ()
    # Parameters, as the model spells them, for which an empty or blank string is a value like any other.
    verbatim: ClassVar[tuple[str, ...]] = ()
    # More names for a parameter. An optional one that is listed is known by its common synonyms too.
    parameter_aliases: ClassVar[Aliases] = {}

    @classmethod
    def parse(cls, written: str | dict[str, Any]) -> Self:
        try:
            if isinstance(written, dict):
                return cls.model_validate(written)
            with suppress(ValidationError):  # first, since a field's own validator may take other shapes
                return cls.model_validate_json(written)
            return cls.model_validate_json(cls._repaired(written))
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, it['loc'])) or 'arguments'}: {it['msg']}" for it in error.errors()[:5]
            )
            known = ", ".join(cls.schema_for_model()["properties"]) or "none"
            raise UserError(f"{shorten('; '.join(faults), 600)}. The parameters are: {known}.") from None

    @classmethod
    def schema_for_model(cls) -> dict[str, Any]:
        schema = cls.model_json_schema()
        return _object(schema, schema.get("$defs", {}))

    @classmethod
    def _repaired(cls, written: str) -> str | bytes:
        if (arguments := decode_arguments(written)) is None:
            return written
        return orjson.dumps(repair(arguments, cls.model_json_schema(), cls.parameter_aliases))

    @model_validator(mode="before")
    @classmethod
    def _drop_unset(cls, written: Any) -> Any:
        """Some models fill in every parameter, with null or "" for those that they do not mean."""
        if not isinstance(written, dict):
            return written
        return {
            name: value
            for name, value in written.items()
            if name not in cls.ignored
            and value is not None
            and (not isinstance(value, str) or value.strip() or name in cls.verbatim)
        }


def _object(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    properties = {name: _compact(part, definitions) for name, part in schema["properties"].items()}
    required = {"required": schema["required"]} if "required" in schema else {}
    return {"type": "object", "properties": properties, **required}


def _compact(part: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Nested models are written out in place, since not every provider follows references."""
    present: dict[str, Any] = next(
        (option for option in part.get("anyOf", ()) if option != {"type": "null"}), {}
    )
    kept = {key: value for key, value in (present | part).items() if key not in {*_UNSPOKEN, "anyOf"}}
    if "items" in kept:
        kept["items"] = _compact(kept["items"], definitions)
    if reference := kept.pop("$ref", None):
        return _object(definitions[reference.rpartition("/")[2]], definitions) | kept
    return kept
