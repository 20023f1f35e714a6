"""The encodings of text: detecting a file's, and noticing input that should have been UTF-8."""

import codecs
import re
from typing import NamedTuple

import cchardet

from bot.core.errors import UserError

SAMPLE_BYTES = 64 * 1024  # of a file's start, from which its encoding is detected

_BOM = "\ufeff"
_ASCII = bytes(range(128))
_UNICODE = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
# The codec for each guess that is in common use. The library cannot be limited to these, and its other
# guesses (DOS, Mac and 7-bit encodings) are mostly UTF-8 with a stray byte or escape codes.
_CODECS = {
    **{f"WINDOWS-{it}": f"cp{it}" for it in range(1250, 1259)},
    **{it: it for it in ("ISO-8859-2", "ISO-8859-7", "KOI8-R", "EUC-JP", "GB18030")},
    # IBM865 is its guess for English with curly quotes.
    **dict.fromkeys(("ISO-8859-1", "ISO-8859-3", "ISO-8859-15", "IBM865"), "cp1252"),
    "BIG5": "cp950",
    "EUC-KR": "cp949",
    "ISO-8859-8": "cp1255",
    "ISO-8859-9": "cp1254",
    "SHIFT_JIS": "cp932",
    "TIS-620": "cp874",
    "UHC": "cp949",
}
_LAST_CHARACTER = re.compile(rb"[\xc0-\xff][\x80-\xbf]{0,2}\Z")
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
    # Half a character at the sample's end would speak against UTF-8.
    sample = data if len(data) <= SAMPLE_BYTES else _LAST_CHARACTER.sub(b"", data[:SAMPLE_BYTES])
    name = (cchardet.detect(sample)["encoding"] or "").upper()
    # Python's codecs that take a BOM would write their own byte order, so the BOM is kept apart.
    marked = next((it for it in _UNICODE if data.startswith(_BOM.encode(it))), None)
    return _encoding(marked or _CODECS.get(name, "utf-8"), data)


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
