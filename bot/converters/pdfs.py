"""The text of a PDF's pages."""

import io
import json


def convert(data: bytes, *, first: int, count: int, room: int) -> bytes:
    return json.dumps(texts_of(data, first, count, room)).encode()


def texts_of(data: bytes, first: int, count: int, room: int) -> tuple[int, list[str]]:
    """How many pages it has, and those that fit. A first one that does not is cut just past `room` bytes."""
    from pypdf import PdfReader

    pages = PdfReader(io.BytesIO(data)).pages
    texts: list[str] = []
    for page in pages[first - 1 : first - 1 + count]:
        text = page.extract_text().encode(errors="replace")
        if texts and len(text) > room:
            break
        texts.append(text[: room + 1].decode(errors="replace"))
        room -= len(text)
    return len(pages), texts


def headed(text: str, number: int, total: int) -> str:
    return f"[Page {number} of {total}]\n{text.strip() or '[No text. It may be a scan.]'}"
