"""JSON and server-sent events, as bytes on their way to and from a provider."""

import json
from typing import Any

import orjson

Json = dict[str, Any]


def well_formed(text: str) -> str:
    """Joins the halves of surrogate pairs and replaces lone ones, which cannot be stored or sent."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def to_json(value: object) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:  # orjson refuses surrogates
        return well_formed(json.dumps(value, ensure_ascii=False)).encode()


def from_json(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:  # a server may cut a character in two
        return json.loads(data.decode(errors="replace"))


class EventSplitter:
    """Finds the data of each event in a stream. Several times cheaper than the SDKs' decoders."""

    def __init__(self) -> None:
        self._unfinished_line: list[bytes] = []
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        self._unfinished_line.append(chunk)
        if b"\n" not in chunk:
            return []
        *lines, rest = b"".join(self._unfinished_line).split(b"\n")
        self._unfinished_line = [rest]
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].strip())
            elif line.startswith(b"error:"):  # llama.cpp's own field, in place of `data`
                self._data.append(b'{"error":%b}' % line[6:].strip())
            elif line in (b"", b"\r"):
                if event := b"\n".join(self._data):
                    events.append(event)
                self._data.clear()
        return events
