"""The text of a download."""

import re

import html_to_markdown
from w3lib.encoding import html_to_unicode

from bot.converters import documents, pdfs
from bot.converters.formats import document_format

MOST_PDF_PAGES = 100

_DATA_LINK = re.compile(r"(?<=\]\()<?data:[^)\n]*+")


def convert(body: bytes, *, content_type: str, url: str, plain: bool, most: int) -> bytes:
    match document_format(body):
        case None:
            text = _text_of(body, content_type, url, plain=plain)
        case "pdf":
            text = _text_of_pdf(body, most)
        case _:
            text = documents.convert(body).decode().strip()
    return text[:most].encode(errors="replace")


def _text_of(body: bytes, content_type: str, url: str, *, plain: bool) -> str:
    _, text = html_to_unicode(content_type, body, url=url)
    if "\0" in text[:8192]:
        return "\0"  # which tells the bot that it is binary
    is_html = "html" in content_type.lower() if content_type else text.lstrip().startswith("<")
    if not is_html:
        return text
    options = html_to_markdown.ConversionOptions(
        base_url=url,
        output_format="plain" if plain else "markdown",
        compact_tables=True,
        extract_metadata=False,
        inline_data_media="alt_text_only",
        hidden_content="reachable",
        exclude_selectors=["nav", "[role=navigation]", "svg"],
        # Some sites put the whole page in a form, and the library takes a page's header for navigation.
        preprocessing=html_to_markdown.PreprocessingOptions(remove_forms=False, remove_navigation=False),
    )
    result = html_to_markdown.convert(text, options)
    is_deep = any(it.kind == html_to_markdown.WarningKind.DEPTH_LIMIT_EXCEEDED for it in result.warnings)
    note = "[Parts of the page are nested too deeply, and are left out.]\n\n" if is_deep else ""
    return (note + _DATA_LINK.sub("", result.content or "").strip()).strip()


def _text_of_pdf(body: bytes, most: int) -> str:
    total, texts = pdfs.texts_of(body, 1, MOST_PDF_PAGES, most * 4)  # a character has up to 4 bytes
    shown = "\n".join(pdfs.headed(text, number, total) for number, text in enumerate(texts, 1))
    return shown + ("\n[Later pages cannot be fetched.]" if total > len(texts) else "")
