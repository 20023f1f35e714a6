"""Private copies of images, in a form that every provider accepts. Call these off the event loop."""

import io
import math
import os
import tempfile
from base64 import b64encode
from collections.abc import Iterable
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Literal, NamedTuple

from bot.core.errors import UserError

# Providers scale larger images down to about this, and charge for what is left.
LONGEST_SIDE = 1568
MOST_PIXELS = 1_150_000
TOKENS_EACH = 1600
# Together, and in base64, they stay under 20 MB, which every provider allows a request.
MOST_IN_A_REQUEST = 20
LARGEST_BYTES = 700_000
MOST_PIXELS_TO_DECODE = 40_000_000

_FOLDER = "images"
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
_SIGNATURES = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a")


class Image(NamedTuple):
    media_type: Literal["image/png", "image/jpeg"]
    base64: str

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


def is_image(data: bytes) -> bool:
    return data.startswith(_SIGNATURES) or (data[:4], data[8:12]) == (b"RIFF", b"WEBP")


def keep(state_dir: Path, data: bytes) -> str:
    """Returns the copy's name. It is drawn anew, so it is sound, upright and without metadata."""
    try:
        copy, suffix = _redrawn(data)
    except UserError:
        raise
    except Exception as error:  # each decoder has its own ways to fail
        raise UserError("the image is damaged") from error
    folder, name = state_dir / _FOLDER, _digest(copy) + suffix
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


def _redrawn(data: bytes) -> tuple[bytes, str]:
    from PIL import Image, ImageOps

    try:
        source = Image.open(io.BytesIO(data), formats=_FORMATS)
    except Image.DecompressionBombError:
        raise UserError("the image has too many pixels") from None
    width, height = source.size
    scale = min(1, LONGEST_SIDE / max(width, height), math.sqrt(MOST_PIXELS / (width * height)))
    size = max(1, int(width * scale)), max(1, int(height * scale))
    source.draft("RGB", size)  # a JPEG can be decoded at a fraction of its size
    if source.width * source.height > MOST_PIXELS_TO_DECODE:
        raise UserError("the image has too many pixels")
    deep_grey = source.mode == "I;16"  # converting it would clip all but the darkest shades to white
    colours = (source.point(lambda value: value / 257) if deep_grey else source).convert("RGBA")
    upright = ImageOps.exif_transpose(colours.resize(size, Image.Resampling.LANCZOS, reducing_gap=2))
    picture = Image.new("RGB", upright.size, "white")
    picture.paste(upright, mask=upright)

    def saved(kind: str, **options: int) -> bytes:
        picture.save(stream := io.BytesIO(), kind, **options)
        return stream.getvalue()

    # PNG keeps the small print of a screenshot sharp.
    if source.format in ("PNG", "GIF") and len(copy := saved("PNG")) <= LARGEST_BYTES:
        return copy, ".png"
    copies = (saved("JPEG", quality=quality) for quality in (85, 60, 30, 10))
    return next(copy for copy in copies if len(copy) <= LARGEST_BYTES), ".jpg"
