"""The text of an office file, or the listing of a zip. Each library loads only for its own kind."""

import io
import re
from collections.abc import Iterable, Iterator
from zipfile import ZipFile

from bot.converters.formats import CUT, ZIP_LISTING, document_format
from bot.core.amounts import counted
from bot.core.errors import UserError

MAX_TEXT_BYTES = 16_000_000
MAX_UNPACKED_BYTES = 300_000_000

# What the converters leave out, by the names of the parts that hold it.
_LEFT_OUT = {
    "images": r"(word|xl|ppt)/media/.|Pictures/.",
    "charts": r"(word|xl)/charts/.",
    "diagrams": r"\w+/diagrams/.",
    "embedded files": r"(word|xl)/embeddings/.",
    "headers and footers": r"word/(header|footer)",
    "comments": r"(xl|ppt)/(threadedC|c)omments",
    "macros": r"\w+/vbaProject",
}
_OLE_REFUSALS = {
    "EncryptedPackage": "The document needs a password. Ask for a copy without one.",
    "Workbook": "",
    "WordDocument": "The old Word format (.doc) cannot be read. Ask for a .docx or a PDF.",
    "PowerPoint Document": "The old PowerPoint format (.ppt) cannot be read. Ask for a .pptx or a PDF.",
}
_OLE_ENTRY_BYTES = 128


def convert(data: bytes) -> bytes:
    lines = _ole_lines(data) if document_format(data) == "ole" else _zip_lines(data)
    text = bytearray()
    for line in lines:
        text += line.encode(errors="replace") + b"\n"
        if len(text) > MAX_TEXT_BYTES:
            del text[text.rfind(b"\n", 0, MAX_TEXT_BYTES) + 1 :]
            return bytes(text) + f"{CUT}\n".encode()
    return bytes(text)


def _zip_lines(data: bytes) -> Iterator[str]:
    archive = ZipFile(io.BytesIO(data))
    names = set(archive.namelist())
    is_open_document = {"mimetype", "content.xml"} <= names
    if body := next((it for it in names if re.fullmatch(r"word/document\d*\.xml", it)), None):
        from bot.converters import word

        lines = word.lines_of(data, archive, body)
    elif "ppt/presentation.xml" in names:
        from bot.converters import slides

        lines = slides.lines_of(data)
    elif names & {"xl/workbook.xml", "xl/workbook.bin"} or (is_open_document and _is_ods(archive)):
        from bot.converters import sheets

        lines = sheets.lines_of(data, archive)
    elif is_open_document:
        raise UserError("Of OpenDocument files, only spreadsheets can be read. Ask for a .docx or a PDF.")
    else:
        yield from _listing(archive)
        return
    if sum(it.file_size for it in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise UserError(f"The document is too large: it unpacks to over {MAX_UNPACKED_BYTES // 10**6} MB.")
    yield from _left_out(names)
    yield from lines


def _is_ods(archive: ZipFile) -> bool:
    with archive.open("mimetype") as part:
        return b".spreadsheet" in part.read(100)


def _ole_lines(data: bytes) -> Iterator[str]:
    """The first stream that it names tells its kind. Later ones belong to files that are embedded in it."""
    entries = (
        (match.start(), name)
        for name in _OLE_REFUSALS
        for match in re.finditer(re.escape(f"{name}\0".encode("utf-16-le")), data)
        if match.start() % _OLE_ENTRY_BYTES == 0
    )
    if not (first := min(entries, default=None)):
        raise UserError("It is a binary file of Windows or an old Office program, and cannot be read.")
    if refusal := _OLE_REFUSALS[first[1]]:
        raise UserError(refusal)
    from bot.converters import sheets

    yield "[Any images, charts and comments are not shown.]"
    yield from sheets.lines_of(data, None)


def _left_out(names: Iterable[str]) -> Iterator[str]:
    if kinds := [kind for kind, part in _LEFT_OUT.items() if any(re.match(part, it) for it in names)]:
        yield f"[Not shown: its {', '.join(kinds)}.]"


def _listing(archive: ZipFile) -> Iterator[str]:
    """Unpacks nothing."""
    files = [it for it in archive.infolist() if not it.is_dir()]
    size = sum(it.file_size for it in files)
    yield f"{ZIP_LISTING} {counted(len(files), 'file')}, {size:,} bytes unpacked. Only names are shown.]"
    for file in files:
        name, locked = file.filename.replace("\n", "\\n"), ", needs a password" * (file.flag_bits & 1)
        yield f"{name} ({file.file_size:,} bytes{locked})"
