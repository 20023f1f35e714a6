"""What the model is shown of attached files: a small one whole, and a large one's head and extent."""

import csv
import io
import time
from collections.abc import Mapping
from pathlib import PurePosixPath

from bot.core.errors import UserError
from bot.core.quoting import as_data
from bot.core.redaction import Redactor
from bot.tools.files.contents import Check, Content, Lines, encoding_note, open_content

# In bytes of UTF-8, which follow the cost in tokens more closely than characters do.
MAX_WHOLE_BYTES = 16_000
HEAD_BYTES = 4000
MAX_TOTAL_BYTES = 30_000
MAX_SECONDS = 20


def previews_of(files: Mapping[PurePosixPath, bytes], redact: Redactor) -> dict[PurePosixPath, str]:
    """Returns what follows each file's name in the message. It blocks."""
    deadline = time.monotonic() + MAX_SECONDS

    def check() -> None:
        if time.monotonic() > deadline:
            raise UserError("There was no time to convert it. Open it with read.")

    previews: dict[PurePosixPath, str] = {}
    left = MAX_TOTAL_BYTES
    # Small files first, so that large ones divide what is left.
    for path in sorted(files, key=lambda it: len(files[it])):
        waiting = len(files) - len(previews)
        head = min(HEAD_BYTES, left // waiting)
        whole = min(MAX_WHOLE_BYTES, left - head * (waiting - 1))
        try:
            previews[path], used = _preview(path, files[path], whole, head, redact, check)
            left = max(0, left - used)
        except UserError as error:
            previews[path] = f". {error}"
    return previews


def _preview(
    path: PurePosixPath, data: bytes, whole: int, head: int, redact: Redactor, check: Check
) -> tuple[str, int]:
    """Returns the preview, and how many bytes of the file's text it holds."""
    content = open_content(io.BytesIO(data), check)
    part, guide = content.excerpt(1, whole, whole, redact), ""
    if not part.text:
        raise UserError("It is empty.")
    if part.next or part.is_cut:
        part = content.excerpt(1, head, head, redact)
        more = "read shows more" if part.is_cut else f"read goes on with offset={part.next}"
        guide = f"It has {len(data):,} bytes and {_extent(path, content)}. Only its start is shown; {more}."
    notes = " ".join(filter(None, (guide, encoding_note(content, part.text))))
    return f"{f'. {notes}' if notes else ':'}\n{as_data(redact.known(part.text))}", len(part.text.encode())


def _extent(path: PurePosixPath, content: Content) -> str:
    count = content.count()
    extent = f"{count:,} {content.unit}{'s' * (count != 1)}"
    if not isinstance(content, Lines):
        return extent
    if not content.encoding:
        return f"{extent} as text"
    if path.suffix.lower() in (".csv", ".tsv") and (rows := _rows(content)):
        return f"{extent} ({rows:,} rows, counting any header)"
    return extent


def _rows(content: Lines) -> int | None:
    """Counts a table's rows, which may span lines. Returns None if it is not valid CSV."""
    delimiter = max(b",;\t|", key=content.utf8().read(HEAD_BYTES).count)
    lines = (line.decode(errors="replace") for line in content.utf8())
    try:
        return sum(map(any, csv.reader(lines, delimiter=chr(delimiter), strict=True)))
    except csv.Error:
        return None
