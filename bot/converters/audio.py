"""Recognises audio files, and measures how long they play."""

import io
from pathlib import PurePath

from bot.core.errors import UserError

# By a file's suffix, the one that providers know its format by.
FORMATS = {
    ".flac": "flac",
    ".m4a": "m4a",
    ".mp3": "mp3",
    ".mpga": "mp3",
    ".oga": "ogg",
    ".ogg": "ogg",
    ".opus": "ogg",
    ".wav": "wav",
}


def format_of(name: str) -> str | None:
    """Returns the audio format that a file's name promises, if any."""
    return FORMATS.get(PurePath(name).suffix.lower())


def convert(data: bytes) -> bytes:
    """Returns the duration in seconds that the file's headers state."""
    from tinytag import TinyTag

    if not (seconds := TinyTag.get(file_obj=io.BytesIO(data), tags=False).duration):
        raise UserError("The file holds no audio.")
    return str(abs(seconds)).encode()
