"""The encodings of text: detecting a file's, and noticing input that should have been UTF-8."""

import codecs
import re
from typing import NamedTuple

from bot.core.errors import UserError

SAMPLE_BYTES = 1_000_000  # of a file's start, from which its encoding is detected

_BOM = "\ufeff"
_ASCII = bytes(range(128))
_UNICODE = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
# These spell other scripts in ASCII, so they would claim files that are valid UTF-8.
_SEVEN_BIT = ("iso2022_jp_2", "iso2022_jp_2004", "iso2022_jp_ext")
# Bytes that are no UTF-8, as `surrogateescape` keeps them, and the padding of UTF-16.
_FOREIGN = re.compile(r"[\0\ud800-\udfff]")


class Encoding(NamedTuple):
    """A codec of one byte order, and the byte order mark that the file starts with, if any."""

    name: str = "utf-8"
    bom: bytes = b""

    @property
    def is_utf8(self) -> bool:
        return self.name == "utf-8"

    @property
    def is_unicode(self) -> bool:
        """Only these can be told for certain. Any other is a guess from the frequency of letters."""
        return self.name in _UNICODE

    def decode(self, data: bytes, errors: str = "replace") -> str:
        return data.removeprefix(self.bom).decode(self.name, errors)


def detect_encoding(data: bytes) -> Encoding:
    """Returns the encoding of a file, given all of it or more than its first `SAMPLE_BYTES`."""
    import chardet

    found = chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=SAMPLE_BYTES,
        compat_names=False,
        exclude_encodings=_SEVEN_BIT,
    )
    # Python's codecs that take a BOM would write their own byte order, so the BOM is kept apart.
    marked = next((it for it in _UNICODE if data.startswith(_BOM.encode(it))), None)
    name = found["encoding"] or "ascii"  # it names none for text with many control codes
    return _encoding(marked or ("utf-8" if name == "ascii" else name), data)


def named_encoding(name: str, data: bytes) -> Encoding:
    """Returns the encoding that a model asked for. It must keep ASCII, or secrets would escape redaction."""
    try:
        if _ASCII.decode().encode(name) == _ASCII:
            return _encoding(name, data)
    except (LookupError, ValueError):
        pass
    raise UserError("The encoding must be one that extends ASCII, such as utf-8, cp1252, cp932 or gbk.")


def decode(data: bytes, errors: str = "replace") -> str:
    """Returns a file's text, whatever its encoding."""
    return detect_encoding(data).decode(data, errors)


def is_binary(text: str) -> bool:
    """As for git, a file is binary if it holds a NUL. It is decoded first, since UTF-16 is full of zeros."""
    return "\0" in text


def is_misread(text: str) -> bool:
    return bool(_FOREIGN.search(text))


def not_utf8(name: object) -> str:
    return f"{name} is in another encoding, such as UTF-16 or Windows-1252; save it as UTF-8."


def _encoding(name: str, data: bytes) -> Encoding:
    bom = _BOM.encode(name, "ignore")
    return Encoding(codecs.lookup(name).name, bom if data.startswith(bom) else b"")
