"""Which of a history's images a model gets. Each one that it does not get leaves a note."""

import asyncio
from collections.abc import Container, Sequence
from dataclasses import replace
from pathlib import Path

from bot.core.amounts import counted
from bot.core.entries import Entry, Input
from bot.core.quoting import RUNTIME
from bot.models import images
from bot.models.interface import Request

_REFUSED = "refused by the model's provider"


def image_names(entries: Sequence[Entry]) -> list[str]:
    return [name for entry in entries if entry.role == "user" and entry.images for name in entry.images]


def showing_only(entry: Input, shown: Sequence[str], why: str) -> Input:
    if not (hidden := len(entry.images) - len(shown)):
        return entry
    note = f"{RUNTIME} {counted(hidden, 'image')} not shown: {why}."
    return replace(entry, text=f"{entry.text}\n{note}".lstrip(), images=tuple(shown))


async def with_images(request: Request, state_dir: Path, refused: Container[str]) -> Request:
    """The request with the content of its images, less those that the model has refused before."""
    if not (names := image_names(request.entries)):
        return request
    welcome = {name for name in names if name not in refused}
    loaded = await asyncio.to_thread(images.load, state_dir, welcome)
    entries = _limited(_limited(request.entries, welcome, _REFUSED), loaded, "the copy is gone")
    return replace(request, entries=entries, images=loaded)


def without_images(request: Request) -> Request:
    return replace(request, entries=_limited(request.entries, (), _REFUSED), images={})


def _limited(entries: Sequence[Entry], shown: Container[str], why: str) -> list[Entry]:
    return [
        showing_only(entry, [name for name in entry.images if name in shown], why)
        if isinstance(entry, Input)
        else entry
        for entry in entries
    ]
