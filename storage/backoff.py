"""Exponential back-off, for everything that is retried."""

from collections.abc import Iterator


def next_delay(previous: float, first: float, longest: float, factor: float = 2) -> float:
    """Return the delay that follows `previous`, which is 0 before the first failure."""
    return min(max(previous * factor, first), longest)


def delays(first: float, longest: float = float("inf")) -> Iterator[float]:
    """Yield delays without end, each twice the last, up to `longest`."""
    delay = 0.0
    while True:
        yield (delay := next_delay(delay, first, longest))
