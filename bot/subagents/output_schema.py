"""Checks a result against the JSON Schema that its requester asked for."""

import re
from functools import lru_cache
from itertools import count, islice
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import orjson

from bot.core.errors import UserError
from bot.core.markdown import shorten
from bot.core.quoting import RUNTIME, defuse

if TYPE_CHECKING:
    from jsonschema_rs import Validator

LARGEST_SCHEMA = 16_000
MOST_PARTS = 10_000
DEEPEST = 64

# Each of these lets a small schema take exponential time.
_UNSUPPORTED = {"$dynamicRef", "$recursiveRef", "unevaluatedProperties", "unevaluatedItems"}
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)


def checked(schema: dict[str, object]) -> str:
    """The schema as text, if it is one."""
    try:
        text = orjson.dumps(schema).decode()
        if len(text) > LARGEST_SCHEMA:
            raise UserError(f"outputSchema is over {LARGEST_SCHEMA} characters. Make it smaller.")
        _validator(text)
    except (ValueError, TypeError) as error:
        raise UserError(f"outputSchema is not a usable JSON Schema: {str(error).splitlines()[0]}") from error
    return text


def unfenced(result: str) -> str:
    return fenced[1].strip() if (fenced := _FENCED.fullmatch(result)) else result


def instruction(schema: str) -> str:
    return f"\n\nAnswer with only JSON that meets this schema: {defuse(schema)}"


def correction(what: str, problem: str) -> str:
    return f"{RUNTIME} Your {what} does not meet the schema: {problem}\nAnswer again, with only the JSON."


def violation(schema: str, result: str) -> str:
    """What is wrong with the result, or nothing."""
    try:
        value = orjson.loads(unfenced(result))
    except orjson.JSONDecodeError as error:
        return f"it is not JSON ({error})"
    try:
        errors = list(islice(_validator(schema).iter_errors(value), 5))
    except ValueError:
        return "it is nested too deeply"
    return "; ".join(f"/{'/'.join(map(str, it.instance_path))}: {shorten(it.message, 200)}" for it in errors)


@lru_cache(maxsize=16)
def _validator(schema: str) -> "Validator":
    import jsonschema_rs  # it takes 4 MiB

    # A model wrote the schema, so it may fetch nothing, and its patterns must match in linear time.
    return jsonschema_rs.validator_for(
        _written_out(orjson.loads(schema)), offline=True, pattern_options=jsonschema_rs.RegexOptions()
    )


def _written_out(schema: dict[str, Any]) -> Any:
    """The schema without references. Its size then bounds the check, which holds up the store."""
    parts = count()

    def expand(part: Any, depth: int) -> Any:
        if depth > DEEPEST or next(parts) > MOST_PARTS:
            raise ValueError("it refers to itself, or is too large once its $refs are written out")
        if isinstance(part, list):
            return [expand(each, depth + 1) for each in part]
        if not isinstance(part, dict):
            return part
        if unsupported := _UNSUPPORTED & part.keys():
            raise ValueError(f"{min(unsupported)} is not supported")
        if isinstance(reference := part.get("$ref"), str):
            part = part | {"allOf": [_referred_to(schema, reference), *part.get("allOf", ())]}
            del part["$ref"]
        return {key: expand(value, depth + 1) for key, value in part.items()}

    return expand(schema, 0)


def _referred_to(schema: Any, reference: str) -> Any:
    start, *names = unquote(reference).split("/")
    if start != "#":
        raise ValueError("a $ref must point into the schema itself, like #/$defs/name")
    try:
        for name in names:
            schema = schema[
                int(name) if isinstance(schema, list) else name.replace("~1", "/").replace("~0", "~")
            ]
    except (LookupError, TypeError, ValueError):
        raise ValueError(f"there is nothing at {shorten(reference, 80)}") from None
    return schema
