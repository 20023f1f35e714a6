"""Text that someone saved or typed in an encoding other than UTF-8."""

import re

# Bytes that are no UTF-8, as `surrogateescape` keeps them, and the padding of UTF-16.
_FOREIGN = re.compile(r"[\0\ud800-\udfff]")


def is_misread(text: str) -> bool:
    return bool(_FOREIGN.search(text))


def not_utf8(name: object) -> str:
    return f"{name} is in another encoding, such as UTF-16 or Windows-1252; save it as UTF-8."
