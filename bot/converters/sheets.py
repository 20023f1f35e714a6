"""A workbook's sheets, as CSV with one line for each row."""

import io
import re
from collections.abc import Iterator
from datetime import timedelta
from zipfile import ZipFile

from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from bot.converters.formats import CUT, with_parts
from bot.core.amounts import counted
from bot.core.errors import UserError

MAX_XML_BYTES = 50_000_000  # of all sheets, which is about 1,500,000 cells

_BLOCK = 1024 * 1024
_SHEET = re.compile(r"xl/worksheets/[^/]+\.xml")
_ROW_END = re.compile(rb"</((?:\w+:)?)row>")
# Libraries write formulas so. Only a spreadsheet program works out their values.
_NO_VALUE = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_NEEDS_QUOTES = re.compile(r'[,"]')


def lines_of(data: bytes, archive: ZipFile | None) -> Iterator[str]:
    shortened = _shortened(archive) if archive else None
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(shortened or data))
    except PasswordError:
        raise UserError("The workbook needs a password. Ask for a copy without one.") from None
    sheets = [it for it in book.sheets_metadata if it.typ == SheetTypeEnum.WorkSheet]
    yield f"[{counted(len(sheets), 'sheet')}, as CSV of stored values, without formulas or number formats.]"
    if shortened:
        yield "[It is too large to convert whole. Its large sheets have more rows than are counted or shown.]"
    if len(sheets) > 1:
        yield f"[Sheets: {', '.join(it.name for it in sheets)}. grep for ^.Sheet gives the line of each.]"
    if archive and _lacks_values(archive):
        yield "[Some formulas have no stored value, so their cells look empty.]"
    for number, about in enumerate(sheets, 1):
        sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
        hidden = ", hidden" * (about.visible != SheetVisibleEnum.Visible)
        yield f"[Sheet {number} of {len(sheets)}: {about.name}{hidden}, {_extent(sheet)}]"
        yield from _rows(sheet)
    if shortened:
        yield CUT


def _shortened(archive: ZipFile) -> bytes | None:
    """Returns a copy with the first rows of each large sheet, if it would not fit into memory whole."""
    sizes = {it.filename: it.file_size for it in archive.infolist() if _SHEET.fullmatch(it.filename)}
    if (total := sum(sizes.values())) <= MAX_XML_BYTES:
        return None
    parts = {}
    for name, size in sizes.items():
        if size > (share := max(_BLOCK, MAX_XML_BYTES * size // total)):
            with archive.open(name) as part:
                xml = part.read(share)
            if ends := list(_ROW_END.finditer(xml, max(0, share - _BLOCK))):
                prefix = ends[-1][1]
                parts[name] = xml[: ends[-1].end()] + b"</%bsheetData></%bworksheet>" % (prefix, prefix)
    return with_parts(archive, parts) if parts else None


def _extent(sheet: CalamineSheet) -> str:
    if not (sheet.start and sheet.end):
        return "empty"
    first, last = (f"{_column(column)}{row + 1}" for row, column in (sheet.start, sheet.end))
    return f"{counted(sheet.height, 'row')} in {first}:{last}"


def _column(index: int) -> str:
    return (_column(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def _rows(sheet: CalamineSheet) -> Iterator[str]:
    for row in sheet.to_python(preserve_errors=True):
        yield ",".join(map(_cell, row)).rstrip(",")


def _cell(value: object) -> str:
    match value:
        case str():
            text = value.replace("\r", "").replace("\n", "\\n")
            return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
        case float():
            return f"{value:.15g}"  # the digits that a spreadsheet shows
        case CellError():
            return value.value
        case timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)


def _lacks_values(archive: ZipFile) -> bool:
    """Looks at the start of each sheet: a program stores the values of all formulas, or of none."""
    for name in archive.namelist():
        if _SHEET.fullmatch(name):
            with archive.open(name) as part:
                if _NO_VALUE.search(part.read(_BLOCK)):
                    return True
    return False
