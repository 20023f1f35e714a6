"""A program that turns the bytes of a page into text. The bot runs it, and never imports it.

A few kilobytes of HTML can grow into gigabytes of Markdown, and only a process can be capped and killed.
"""

import io
import json
import re
import resource
import sys
from contextlib import suppress

from html_to_markdown import ConversionOptions, PreprocessingOptions, convert
from w3lib.encoding import html_to_unicode

MOST_MEMORY = 512 * 2**20
MOST_CPU_SECONDS = 10  # also ends it if the bot was killed
MOST_PDF_PAGES = 100

_DATA_LINK = re.compile(r"(?<=\]\()<?data:[^)\n]*+")


def text_of(body: bytes, content_type: str, url: str, *, plain: bool) -> str:
    _, text = html_to_unicode(content_type, body, url=url)
    if "\0" in text[:8192]:
        return "\0"  # which tells the bot that it is binary
    is_html = "html" in content_type.lower() if content_type else text.lstrip().startswith("<")
    if not is_html:
        return text
    options = ConversionOptions(
        base_url=url,
        output_format="plain" if plain else "markdown",
        compact_tables=True,
        extract_metadata=False,
        inline_data_media="alt_text_only",
        hidden_content="reachable",
        exclude_selectors=["nav", "svg"],
        # Some sites put the whole page in a form.
        preprocessing=PreprocessingOptions(remove_forms=False),
    )
    return _DATA_LINK.sub("", convert(text, options).content or "").strip()


def text_of_pdf(body: bytes) -> str:
    from pypdf import PdfReader

    pages = PdfReader(io.BytesIO(body)).pages
    texts = [
        f"[Page {number} of {len(pages)}]\n{page.extract_text().strip() or '[No text. It may be a scan.]'}"
        for number, page in enumerate(pages[:MOST_PDF_PAGES], 1)
    ]
    return "\n".join(texts) + ("\n[Later pages cannot be fetched.]" if len(pages) > MOST_PDF_PAGES else "")


def main() -> None:
    """Reads one line of JSON, and then the page."""
    limits = {resource.RLIMIT_AS: MOST_MEMORY, resource.RLIMIT_CPU: MOST_CPU_SECONDS, resource.RLIMIT_CORE: 0}
    for kind, most in limits.items():
        with suppress(ValueError):  # it is lower already
            resource.setrlimit(kind, (most, most))
    is_pdf, content_type, url, plain, most_characters = json.loads(sys.stdin.buffer.readline())
    body = sys.stdin.buffer.read()
    text = text_of_pdf(body) if is_pdf else text_of(body, content_type, url, plain=plain)
    sys.stdout.buffer.write(text[:most_characters].encode(errors="replace"))


if __name__ == "__main__":
    main()
