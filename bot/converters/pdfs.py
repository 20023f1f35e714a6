"""The text of a PDF's pages."""

import io
import json
import time

from bot.converters.process import SOFT_SECONDS
from bot.core.errors import UserError


def convert(data: bytes, *, first: int, count: int, room: int) -> bytes:
    return json.dumps(texts_of(data, first, count, room)).encode()


def texts_of(data: bytes, first: int, count: int, room: int) -> tuple[int, list[str]]:
    """Returns how many pages it has, and those that fit into `room` bytes and the time.

    A first page that does not fit is cut just past `room`.
    """
    from pypdf import PdfReader
    from pypdf.errors import FileNotDecryptedError

    deadline = time.monotonic() + SOFT_SECONDS
    pages = PdfReader(io.BytesIO(data)).pages
    try:
        total = len(pages)
    except FileNotDecryptedError:
        raise UserError("The PDF needs a password. Ask for a copy without one.") from None
    texts: list[str] = []
    for page in pages[first - 1 : first - 1 + count]:
        text = page.extract_text().replace("\0", "").strip().encode(errors="replace")
        if text and page.images.keys():
            text += b"\n[The page's images are not shown.]"
        if texts and len(text) > room:
            break
        texts.append(text[: room + 1].decode(errors="replace"))
        room -= len(text)
        if time.monotonic() > deadline:
            break
    return total, texts


def headed(text: str, number: int, total: int) -> str:
    return f"[Page {number} of {total}]\n{text or '[No text. It may be a scan.]'}"
