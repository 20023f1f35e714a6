"""The containers that documents come in, and the marks in their converted text."""

import io
from collections.abc import Mapping
from typing import Literal
from zipfile import ZipFile

# `zip` is also the container of docx, xlsx and pptx, and `ole` that of doc, xls, ppt and encrypted files.
Format = Literal["pdf", "zip", "ole"]

# How a converted text shows that it is not all of the file: at its end, and at its start.
CUT = "[Cut here: the rest is too long to convert.]"
ZIP_LISTING = "[A zip of"

_SIGNATURES: dict[bytes, Format] = {
    b"%PDF-": "pdf",
    b"PK\x03\x04": "zip",
    b"PK\x05\x06": "zip",
    b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": "ole",
}


def document_format(start: bytes) -> Format | None:
    """Goes by the first bytes, since names and content types are often wrong."""
    return next((name for signature, name in _SIGNATURES.items() if start.startswith(signature)), None)


def with_parts(archive: ZipFile, parts: Mapping[str, bytes]) -> bytes:
    """Returns a copy of an Office file with those parts replaced, and without its media."""
    with ZipFile(copy := io.BytesIO(), "w") as target:
        for name in archive.namelist():
            if name.endswith((".xml", ".rels")):
                target.writestr(name, parts.get(name) or archive.read(name))
    return copy.getvalue()
