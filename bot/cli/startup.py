"""Starting quickly."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Importing makes little garbage, and looking for it would take a fifth of the time."""
    os.environ.setdefault("FROZENLIST_NO_EXTENSIONS", "1")  # or aiohttp's lists of hooks load C++'s library
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # or it reads the metadata of every package
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def settle_in() -> None:
    """For a process that stays: what is loaded next can use the memory of the imports' garbage."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()
