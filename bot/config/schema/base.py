"""What all sections of the file are made of."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, GetCoreSchemaHandler, SecretStr, StringConstraints
from pydantic.alias_generators import to_camel
from pydantic.functional_validators import AfterValidator
from pydantic_core import CoreSchema, core_schema


class Section(BaseModel):
    # Deferring builds one validator for the whole file instead of one for each class.
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        validate_by_name=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    @classmethod
    def respell(cls, written: dict[str, Any]) -> dict[str, Any]:
        """Returns the section with OpenClaw's other spellings turned into the one that we keep."""
        return written


S = TypeVar("S", bound=Section)


def overlaid(defaults: S, own: Section) -> S:
    written = {name: value for name, value in own if name in own.model_fields_set and value is not None}
    return defaults.model_copy(update=written)


def section() -> Any:
    """A section that has all its defaults when it is left out."""
    return Field(default_factory=dict, validate_default=True)


def renamed(written: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    for old, new in names.items():
        if old in written and written.get(new, written[old]) != written[old]:
            raise ValueError(f"{old} is an older spelling of {new}, and they disagree; keep only {new}")
    return {names.get(key, key): value for key, value in written.items()}


def flattened(written: dict[str, Any], key: str) -> dict[str, Any]:
    """Turns `key: {a: 1}` into `"key.a": 1`."""
    if not isinstance(inner := written.get(key), dict):
        return written
    others = {name: value for name, value in written.items() if name != key}
    return others | {f"{key}.{name}": value for name, value in inner.items()}


@dataclass(frozen=True)
class Range:
    """Bounds on a number. Whatever is wrong with it, the error names all that is allowed."""

    low: int
    high: int | None = None

    def __get_pydantic_core_schema__(self, kind: type, handler: GetCoreSchemaHandler) -> CoreSchema:
        number: CoreSchema
        if kind is int:
            noun, number = "a whole number", core_schema.int_schema(strict=True, ge=self.low, le=self.high)
        else:
            noun = "a number"
            number = core_schema.float_schema(strict=True, ge=self.low, le=self.high, allow_inf_nan=False)
        bounds = f", {self.low} or more" if self.high is None else f" from {self.low} to {self.high}"
        return core_schema.custom_error_schema(
            number, "range", custom_error_message=f"must be {noun}{bounds}"
        )


def _trimmed(secret: SecretStr | None) -> SecretStr | None:
    text = secret.get_secret_value().strip() if secret else ""
    return SecretStr(text) if text else None


Count = Annotated[int, Range(0)]
Positive = Annotated[int, Range(1)]
Amount = Annotated[float, Range(0)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
LowerName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, to_lower=True)]
Secret = Annotated[SecretStr | None, AfterValidator(_trimmed)]
