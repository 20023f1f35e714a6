"""Private copies of images, in a form that every provider accepts. Call these off the event loop."""

import os
import tempfile
from base64 import b64encode
from collections.abc import Callable, Iterable
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from bot.converters.process import Converter

TOKENS_EACH = 1600
# Together, and in base64, they stay under 20 MB, which every provider allows a request.
MOST_IN_A_REQUEST = 20
LARGEST_BYTES = 700_000

_FOLDER = "images"
_PNG = b"\x89PNG\r\n\x1a\n"
_SIGNATURES = (_PNG, b"\xff\xd8\xff", b"GIF87a", b"GIF89a")


class Image(NamedTuple):
    media_type: Literal["image/png", "image/jpeg"]
    base64: str

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


def is_image(data: bytes) -> bool:
    return data.startswith(_SIGNATURES) or (data[:4], data[8:12]) == (b"RIFF", b"WEBP")


def keep(state_dir: Path, data: bytes | BinaryIO, check: Callable[[], None] = lambda: None) -> str:
    """Returns the copy's name. It is drawn anew, so it is sound, upright and without metadata."""
    return save(state_dir, Converter("images").convert("The image", data, check, most_bytes=LARGEST_BYTES))


def save(state_dir: Path, copy: bytes) -> str:
    folder, name = state_dir / _FOLDER, _digest(copy) + (".png" if copy.startswith(_PNG) else ".jpg")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, unfinished = tempfile.mkstemp(dir=folder)
    with os.fdopen(descriptor, "wb") as stream:
        stream.write(copy)
        stream.flush()
        os.fsync(descriptor)
    Path(unfinished).replace(folder / name)
    return name


def file_of(state_dir: Path, name: str) -> Path:
    return state_dir / _FOLDER / Path(name).name


def load(state_dir: Path, names: Iterable[str]) -> dict[str, Image]:
    """Leaves out a copy that is gone or has changed."""
    images = {}
    for name in names:
        with suppress(OSError):
            path = file_of(state_dir, name)
            if _digest(data := path.read_bytes()) == path.stem:
                encoded = b64encode(data).decode()
                images[name] = Image("image/png" if path.suffix == ".png" else "image/jpeg", encoded)
    return images


def _digest(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()
