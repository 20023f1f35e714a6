"""Finds the values that must never be shown, by the names that they are kept under."""

import re
from collections.abc import Iterator, Mapping

# Shorter values are placeholders like "ollama" or "none", and redacting those would garble plain text.
MIN_LENGTH = 8

_SECRET_NAME = re.compile(
    r"(key|token|secret|passw(or)?d|passphrase|credentials?|authorization|cookie)([-_]?\d+)?$"
    r"|[-_](auth|pass|pat)$|^(access|refresh)$",
    re.IGNORECASE,
)
_REFERENCE = re.compile(r"^\$[A-Z_0-9]+$|\$\{|^~/")
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def secrets_in(value: object, name: str = "") -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from secrets_in(item, str(key))
    elif isinstance(value, list):
        for item in value:
            yield from secrets_in(item, name)
    elif isinstance(value, str):
        found = _URL_PASSWORD.findall(value)
        if is_secret_name(name) and not _REFERENCE.search(value):
            found.append(re.sub(r"^(Bearer|Basic|Bot) ", "", value.strip()))
        yield from (secret for secret in found if len(secret) >= MIN_LENGTH)
