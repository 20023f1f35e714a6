"""Finding what is left of a large request."""

import asyncio
import gc
import tracemalloc
from contextlib import contextmanager

SIZE = 4_000_000


@contextmanager
def tracing_without_collector():
    gc.disable()
    tracemalloc.start()
    try:
        yield
    finally:
        tracemalloc.stop()
        gc.enable()


async def large_blocks():
    """Where each was allocated."""
    for _ in range(20):  # for callbacks that are already due
        await asyncio.sleep(0)
    return [str(trace) for trace in tracemalloc.take_snapshot().traces if trace.size >= SIZE / 2]
