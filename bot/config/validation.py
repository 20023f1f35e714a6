"""Checks known keys against the schema, and words what is wrong for the person who wrote them."""

from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from bot.config.problems import KeyPath, Problems
from bot.config.schema.settings import Settings

_WORDING = {
    "bool_type": "must be true or false",
    "dict_type": "must be an object in { }",
    "missing": "is required",
    "model_type": "must be an object in { }",
    "string_too_short": "must not be empty",
    "string_type": "must be text in quotes",
    "string_unicode": "has a \\u escape that is only half of a character",
    "tuple_type": "must be a list in [ ]",
}


def validate(known: dict[str, Any], problems: Problems) -> Settings | None:
    """After errors, gives what is left without the bad values, so that references can be checked too."""
    try:
        return Settings(**known)
    except ValidationError as failure:
        errors = [(_written_path(error, known), error) for error in failure.errors()]
    for path, error in errors:
        problems.error(path, _worded(error))
    try:
        return Settings(**_without(known, {path for path, _ in errors}, ()))
    except ValidationError:
        return None


def _written_path(error: ErrorDetails, known: Any) -> KeyPath:
    """Pydantic's location, without the steps that are not in the file."""
    path: KeyPath = ()
    for step in error["loc"]:
        if isinstance(step, int) or (isinstance(known, dict) and step in known):
            known, path = known[step], (*path, step)
    return (*path, error["loc"][-1]) if error["type"] == "missing" else path


def _worded(error: ErrorDetails) -> str:
    if error["type"] == "literal_error":
        choices = error["ctx"]["expected"].replace("'", '"').replace("True", "true").replace("False", "false")
        return f"must be {choices}"
    return _WORDING.get(error["type"]) or error["msg"].removeprefix("Value error, ")


def _without(value: Any, bad: set[KeyPath], path: KeyPath) -> Any:
    if isinstance(value, dict):
        return {
            key: _without(item, bad, (*path, key)) for key, item in value.items() if (*path, key) not in bad
        }
    if isinstance(value, list):
        # Closing the gap of a bad item would give those after it the wrong index in later errors.
        end = next((n for n in range(len(value)) if (*path, n) in bad), None)
        return [_without(item, bad, (*path, n)) for n, item in enumerate(value[:end])]
    return value
