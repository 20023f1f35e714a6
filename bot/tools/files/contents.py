"""What a file is, as text for the model. `read`, `grep` and attachments all go through `open_content`."""

import codecs
import hashlib
import io
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, BinaryIO, NamedTuple

import orjson
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from bot.converters import pdfs
from bot.converters.formats import document_format
from bot.converters.process import Converter, Module
from bot.core.amounts import counted
from bot.core.encodings import SAMPLE_BYTES, Encoding, detect_encoding, is_binary, named_encoding
from bot.core.errors import UserError
from bot.core.redaction import Redactor

BLOCK = 64 * 1024
MAX_CONVERTED_BYTES = 50_000_000
MAX_CACHED_BYTES = 20_000_000
MAX_PAGES = 50

Check = Callable[[], None]
# A parameter that is not advertised: a result names it where it helps.
EncodingName = Annotated[SkipJsonSchema[str | None], Field(max_length=40)]


class BinaryFile(UserError):
    """The file is neither text nor a document."""


class Excerpt(NamedTuple):
    """Some whole lines or pages, or the start of one that is too long."""

    text: str
    next: int | None = None  # the first line or page after it, unless the file ends here
    is_cut: bool = False  # within a line or page


@dataclass(frozen=True)
class Lines:
    """A text file, or the text of an office file. It is streamed, so it may have any size."""

    stream: BinaryIO
    encoding: Encoding | None = None  # of a text file; any other text is UTF-8
    check: Check = lambda: None
    unit = "line"

    def utf8(self) -> BinaryIO:
        """Returns the text from its start, in UTF-8 and without a BOM."""
        encoding = self.encoding or Encoding()
        self.stream.seek(len(encoding.bom))
        return self.stream if encoding.is_utf8 else io.BufferedReader(_Transcoder(self.stream, encoding.name))

    def count(self) -> int:
        ends, last = 0, b"\n"
        for last in _blocks(self.utf8(), self.check):
            ends += last.count(b"\n")
        return ends + (not last.endswith(b"\n"))

    def excerpt(self, first: int, count: int, max_bytes: int, redact: Redactor) -> Excerpt:
        data = self._bytes_from(first, max_bytes + 1)
        if not data and first > 1:
            raise UserError(f"It ends before line {first}.")
        *whole, rest = data[:max_bytes].split(b"\n", count)
        if len(data) <= max_bytes and (len(whole) < count or not rest):
            return Excerpt(data.decode(errors="replace"))
        if not whole:
            return Excerpt(_cut(data, max_bytes, redact), first + 1, is_cut=True)
        return Excerpt(b"\n".join(whole).decode(errors="replace"), first + len(whole))

    def _bytes_from(self, line: int, size: int) -> bytes:
        data, to_skip = b"", line - 1
        for block in _blocks(self.utf8(), self.check):
            if (ends := block.count(b"\n")) >= to_skip:
                data += block.split(b"\n", to_skip)[-1]
            to_skip = max(0, to_skip - ends)
            if len(data) >= size:
                break
        return data[:size]


@dataclass
class Pages:
    """A PDF. Only the pages that are asked for are converted."""

    stream: BinaryIO
    check: Check
    encoding = None
    unit = "page"
    _total: int | None = None

    def texts(self, first: int, count: int, max_bytes: int) -> list[str]:
        """Returns the pages that fit into `max_bytes` and the converter's time."""
        options = {"first": first, "count": count, "room": max_bytes}
        self._total, texts = orjson.loads(_convert("pdfs", "The PDF", self.stream, self.check, options))
        return list(texts)

    def count(self) -> int:
        if self._total is None:
            self.texts(1, 0, 0)
        return self._total or 0

    def excerpt(self, first: int, count: int, max_bytes: int, redact: Redactor) -> Excerpt:
        if not (texts := self.texts(first, min(count, MAX_PAGES), max_bytes)):
            raise UserError(f"The PDF has only {counted(self.count(), 'page')}.")
        if is_cut := len(data := texts[0].encode()) > max_bytes:
            texts = [_cut(data, max_bytes, redact)]
        total, following = self.count(), first + len(texts)
        text = "\n".join(pdfs.headed(it, number, total) for number, it in enumerate(texts, first))
        return Excerpt(text, following if following <= total else None, is_cut)


Content = Lines | Pages


def open_content(stream: BinaryIO, check: Check = lambda: None, encoding: str | None = None) -> Content:
    """Returns the file's text, or raises a `UserError` that says why there is none. It blocks."""
    stream.seek(0)
    start = stream.read(SAMPLE_BYTES + 1)
    if kind := document_format(start):
        require_convertible(stream)
        if kind == "pdf":
            return Pages(stream, check)
        return Lines(io.BytesIO(_convert("documents", "The document", stream, check, {})), check=check)
    if not (found := text_encoding(start, encoding)):
        raise BinaryFile("It is a binary file, not readable as text, an image or a document.")
    return Lines(stream, found, check)


def text_encoding(start: bytes, named: str | None = None) -> Encoding | None:
    """Returns None for a file that is not text."""
    encoding = named_encoding(named, start) if named else detect_encoding(start)
    return None if document_format(start) or is_binary(encoding.decode(start[:BLOCK])) else encoding


def encoding_note(content: Content, text: str) -> str:
    """Returns what the model is told of the encoding of a text that it is shown, if anything."""
    if not (encoding := content.encoding) or (encoding.is_utf8 and "\ufffd" not in text):
        return ""
    note = f"The file is read as {encoding.name}"
    if "\ufffd" in text:
        note += ", and \ufffd stands for bytes that are not valid in it"
    if encoding.is_unicode and not encoding.is_utf8:
        return f"{note}."
    return f"{note}. If letters look wrong, pass encoding (such as utf-8 or cp1252) to the file tools."


def require_convertible(stream: BinaryIO) -> None:
    if stream.seek(0, io.SEEK_END) > MAX_CONVERTED_BYTES:
        raise UserError(f"Images, documents and zips are read up to {MAX_CONVERTED_BYTES // 10**6} MB.")
    stream.seek(0)


class _Cache:
    """The latest conversions, by a hash of their input, so that reading on does not convert again."""

    def __init__(self) -> None:
        self._outputs: dict[object, bytes] = {}
        self._lock = threading.Lock()

    def get(self, key: object, make: Callable[[], bytes]) -> bytes:
        output = self._outputs.get(key) or make()
        with self._lock:
            self._outputs.pop(key, None)
            self._outputs[key] = output
            while len(self._outputs) > 64 or sum(map(len, self._outputs.values())) > MAX_CACHED_BYTES:
                del self._outputs[next(iter(self._outputs))]
        return output


_CACHE = _Cache()


def _convert(module: Module, what: str, stream: BinaryIO, check: Check, options: dict[str, Any]) -> bytes:
    stream.seek(0)
    data = stream.read(MAX_CONVERTED_BYTES)
    key = (hashlib.sha256(data).digest(), *options.values())
    return _CACHE.get(key, lambda: Converter(module).convert(what, data, check, **options))


class _Transcoder(io.RawIOBase):
    """Reads a stream of another encoding as UTF-8."""

    def __init__(self, stream: BinaryIO, encoding: str) -> None:
        self._pieces = codecs.iterdecode(_blocks(stream), encoding, "replace")
        self._pending = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._pending or next(self._pieces, "").encode()
        size = min(len(buffer), len(data))
        buffer[:size], self._pending = data[:size], data[size:]
        return size


def _blocks(stream: BinaryIO, check: Check = lambda: None) -> Iterator[bytes]:
    while block := stream.read(BLOCK):
        check()
        yield block


def _cut(data: bytes, max_bytes: int, redact: Redactor) -> str:
    """Redacts as it cuts, since half a secret would not be recognised later."""
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(data[:max_bytes])  # no half character
    return redact.without_begun(redact.known(text))
