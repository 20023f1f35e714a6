"""Checks a result against the JSON Schema that its requester asked for."""

import re
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING

import orjson

from bot.core.errors import UserError
from bot.core.markdown import shorten

if TYPE_CHECKING:
    from jsonschema_rs import Validator

LARGEST_SCHEMA = 16_000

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


def violation(schema: str, result: str) -> str:
    """What is wrong with the result, or nothing."""
    fenced = _FENCED.fullmatch(result)
    try:
        value = orjson.loads(fenced[1] if fenced else result)
    except orjson.JSONDecodeError as error:
        return f"it is not JSON ({error})"
    errors = islice(_validator(schema).iter_errors(value), 5)
    return "; ".join(f"/{'/'.join(map(str, it.instance_path))}: {shorten(it.message, 200)}" for it in errors)


@lru_cache(maxsize=16)
def _validator(schema: str) -> "Validator":
    import jsonschema_rs

    # A model wrote the schema, so it may fetch nothing, and its patterns must match in linear time.
    return jsonschema_rs.validator_for(schema, offline=True, pattern_options=jsonschema_rs.RegexOptions())
