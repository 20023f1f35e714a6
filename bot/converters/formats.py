"""Tells documents from other files by their first bytes. Names and content types are often wrong."""

from typing import Literal

# `zip` is also the container of docx, xlsx and pptx, and `ole` that of doc, xls, ppt and encrypted files.
Format = Literal["pdf", "zip", "ole"]

_SIGNATURES: dict[bytes, Format] = {
    b"%PDF-": "pdf",
    b"PK\x03\x04": "zip",
    b"PK\x05\x06": "zip",
    b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": "ole",
}


def document_format(start: bytes) -> Format | None:
    return next((name for signature, name in _SIGNATURES.items() if start.startswith(signature)), None)
