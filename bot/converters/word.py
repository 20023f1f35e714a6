"""A Word document, as Markdown."""

import gc
import io
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

import html_to_markdown
import mammoth

from bot.converters.formats import CUT, with_parts

MAX_XML_BYTES = 5_000_000  # about what can be converted in half of the process's time

_STYLES = "comment-reference => sup\np[style-name='Title'] => h1:fresh"


def lines_of(data: bytes, archive: ZipFile, body: str) -> Iterator[str]:
    """`body` names the part that holds the text."""
    with archive.open(body) as part:
        xml = part.read(MAX_XML_BYTES)
    if b"<w:del " in xml or b"<w:ins " in xml:
        yield "[It has tracked changes, and is shown as if all were accepted.]"
    if is_cut := (size := archive.getinfo(body).file_size) > MAX_XML_BYTES:
        yield f"[It is too long to convert whole. About the first {len(xml) / size:.0%} is shown.]"
        data = with_parts(archive, {body: _closed(xml)})
    gc.disable()  # it would take half of the time, and the process ends after this
    html = mammoth.convert_to_html(io.BytesIO(data), style_map=_STYLES, convert_image=_placeholder).value
    options = html_to_markdown.ConversionOptions(compact_tables=True, extract_metadata=False)
    yield (html_to_markdown.convert(html, options).content or "").strip() or "[The document has no text.]"
    if is_cut:
        yield CUT


def _closed(start: bytes) -> bytes:
    """Returns the start of the body as valid XML, without the paragraph that was cut."""
    parser: Any = ElementTree.XMLPullParser(["start"])
    parser.feed(start)
    _, root = next(parser.read_events())
    last = root
    while len(last) and not last.tag.endswith("}p"):
        last = last[-1]
    last.clear()
    return bytes(ElementTree.tostring(root, "utf-8"))


def _placeholder(image: Any) -> list[Any]:
    return [mammoth.html.text(f"[Image: {image.alt_text}]" if image.alt_text else "[Image]")]
