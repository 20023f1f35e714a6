"""A program of its own, since a PDF can be made to take any time or memory. It prints pages' text as JSON."""

import io
import json
import resource
import sys

MOST_MEMORY = 512 * 1024 * 1024


def main(first: int, count: int, room: int, seconds: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))  # holds even if the bot has died
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY, MOST_MEMORY))
    from pypdf import PdfReader

    pages = PdfReader(io.BytesIO(sys.stdin.buffer.read())).pages
    texts: list[str] = []
    for page in pages[first - 1 : first - 1 + count]:
        text = page.extract_text().encode(errors="replace")
        if texts and len(text) > room:
            break
        texts.append(text[: room + 1].decode(errors="replace"))
        room -= len(text)
    json.dump([len(pages), texts], sys.stdout)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
