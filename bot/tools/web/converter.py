"""A program that turns the bytes of a page into text. The bot runs it, and never imports it.

A few kilobytes of HTML can grow into gigabytes of Markdown, and only a process can be capped and killed.
"""

import re
import resource
import sys
from contextlib import suppress

from w3lib.encoding import html_to_unicode

MOST_MEMORY = 512 * 2**20
MOST_CPU_SECONDS = 10  # also ends it if the bot was killed

_DATA_LINK = re.compile(r"(?<=\]\()<?data:[^)\n]*+")


def text_of(body: bytes, content_type: str, url: str, output_format: str) -> str:
    _, text = html_to_unicode(content_type, body, url=url)
    if "\0" in text[:8192]:
        return "\0"  # which tells the bot that it is binary
    is_html = "html" in content_type.lower() if content_type else text.lstrip().startswith("<")
    if not is_html:
        return text

    from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

    options = ConversionOptions(
        base_url=url,
        output_format=output_format,
        compact_tables=True,
        extract_metadata=False,
        inline_data_media="alt_text_only",
        hidden_content="reachable",
        exclude_selectors=["nav", "svg"],
        # Some sites put the whole page in a form.
        preprocessing=PreprocessingOptions(remove_forms=False),
    )
    return _DATA_LINK.sub("", convert(text, options).content or "").strip()


def main(content_type: str, url: str, output_format: str, most_characters: str) -> None:
    limits = {resource.RLIMIT_AS: MOST_MEMORY, resource.RLIMIT_CPU: MOST_CPU_SECONDS, resource.RLIMIT_CORE: 0}
    for kind, most in limits.items():
        with suppress(ValueError):  # it is lower already
            resource.setrlimit(kind, (most, most))
    text = text_of(sys.stdin.buffer.read(), content_type, url, output_format)
    sys.stdout.buffer.write(text[: int(most_characters)].encode(errors="replace"))


if __name__ == "__main__":
    main(*sys.argv[1:])
