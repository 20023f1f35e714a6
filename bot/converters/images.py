"""An image, drawn anew as a small PNG or JPEG."""

import io
import math

from PIL import Image, ImageOps

from bot.core.errors import UserError

# Providers scale larger images down to about this, and charge for what is left.
LONGEST_SIDE = 1568
MOST_PIXELS = 1_150_000
MOST_PIXELS_TO_DECODE = 40_000_000

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
_TOO_MANY_PIXELS = "The image has too many pixels."


def convert(data: bytes, *, most_bytes: int) -> bytes:
    try:
        picture: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
    except Image.DecompressionBombError:
        raise UserError(_TOO_MANY_PIXELS) from None
    kind, (width, height) = picture.format, picture.size
    scale = min(1, LONGEST_SIDE / max(width, height), math.sqrt(MOST_PIXELS / (width * height)))
    size = max(1, int(width * scale)), max(1, int(height * scale))
    picture.draft("RGB", size)  # a JPEG can be decoded at a fraction of its size
    if picture.width * picture.height > MOST_PIXELS_TO_DECODE:
        raise UserError(_TOO_MANY_PIXELS)
    # Each step takes the place of the last, since there is room for only two at full size.
    if picture.mode == "I;16":  # converting it would clip all but the darkest shades to white
        picture = picture.point(lambda value: value / 257)
    picture = picture.convert("RGBA")
    picture = ImageOps.exif_transpose(picture.resize(size, Image.Resampling.LANCZOS, reducing_gap=2))
    flat = Image.new("RGB", picture.size, "white")
    flat.paste(picture, mask=picture)

    # PNG keeps the small print of a screenshot sharp.
    if kind in ("PNG", "GIF") and len(copy := _saved(flat, "PNG")) <= most_bytes:
        return copy
    copies = (_saved(flat, "JPEG", quality=quality) for quality in (85, 60, 30, 10))
    return next(copy for copy in copies if len(copy) <= most_bytes)


def _saved(picture: Image.Image, kind: str, **options: int) -> bytes:
    picture.save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()
