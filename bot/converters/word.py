"""A Word document, as Markdown."""

import io
from collections.abc import Iterator
from typing import Any
from zipfile import ZipFile

import html_to_markdown
import mammoth

from bot.core.errors import UserError

MAX_XML_BYTES = 12_000_000  # more does not fit into the process's memory

_STYLES = "comment-reference => sup\np[style-name='Title'] => h1:fresh"


def lines_of(data: bytes, archive: ZipFile) -> Iterator[str]:
    parts = [it for it in archive.infolist() if it.filename.startswith("word/document")]
    if sum(it.file_size for it in parts) > MAX_XML_BYTES:
        raise UserError("The document is too long to convert. Ask for a PDF, or for a part of it.")
    if any(b"<w:del " in xml or b"<w:ins " in xml for xml in map(archive.read, parts)):
        yield "[It has tracked changes, and is shown as if all were accepted.]"
    html = mammoth.convert_to_html(io.BytesIO(data), style_map=_STYLES, convert_image=_placeholder).value
    options = html_to_markdown.ConversionOptions(compact_tables=True, extract_metadata=False)
    yield (html_to_markdown.convert(html, options).content or "").strip() or "[The document has no text.]"


def _placeholder(image: Any) -> list[Any]:
    return [mammoth.html.text(f"[Image: {image.alt_text}]" if image.alt_text else "[Image]")]
