"""Durations, money and counts, as people read them."""

_PLURALS = {"reply": "replies"}


def duration(seconds: float) -> str:
    minutes, second = divmod(max(0, round(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minute:02}m"
    return f"{minute}m{second:02}s" if minute else f"{second}s"


def milliseconds(seconds: float | None) -> int | None:
    """Convert a time or a duration to the unit that JSON output uses."""
    return None if seconds is None else round(seconds * 1000)


def dollars(usd: float, unpriced_calls: int = 0) -> str:
    """A price that is not known is never shown as zero."""
    amount = f"${usd:.4f}" if 0 < usd < 0.1 else f"${usd:.2f}"
    if unpriced_calls:
        return f"over {amount}" if usd else "unknown"
    return amount


def tokens(count: int) -> str:
    if count < 1000:
        return str(count)
    return f"{count / 1e3:.1f}k" if count < 999_950 else f"{count / 1e6:.1f}M"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun if count == 1 else _PLURALS.get(noun, noun + 's')}"
