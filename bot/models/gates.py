"""Holds requests back from a provider that is failing, so that a queue waits and only one request probes it.

There is a gate for each provider, key and model. Rate limits and overloads are a model's own, so a
fallback at the same provider must still be asked.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b

from storage import backoff

FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS = 0.5, 25
PROBE_SECONDS = 2  # errors come quickly, so after this the next request may probe too
_MAX_HEAD_START_SECONDS = 0.25


def retry_delay(failing_seconds: float) -> float:
    """Returns how long to wait after a fault that has already lasted this long."""
    return backoff.next_delay(failing_seconds, FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS, factor=0.6)


def gate_name(ref: str, key: str | None) -> str:
    """Returns a name that can be stored, as it does not give the key away."""
    return f"{ref} {blake2b((key or '').encode(), digest_size=4).hexdigest()}"


@dataclass(slots=True)
class Outage:
    """The failures at one gate since its last success."""

    since: float
    problem: str
    advice: str
    hint: str
    failed_at: float = 0
    retry_at: float = 0  # 0 while only one caller has failed, as the fault may lie in its request
    retry_after: float = 0  # the time that the provider has asked us to wait for
    callers: dict[str, None] = field(default_factory=dict)  # that have failed, the latest last

    def head_start(self, caller: str) -> float:
        """Returns how long the caller leaves the open gate to others, as the fault may lie in its request."""
        if caller not in self.callers:
            return 0
        return _MAX_HEAD_START_SECONDS * (list(self.callers).index(caller) + 1) / len(self.callers)


class Gates:
    """The gates of one process."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._outages: dict[str, Outage] = {}

    def closed(self, name: str, margin: float = 0) -> Outage | None:
        """Returns the outage if the gate is closed, or opened less than `margin` seconds ago."""
        outage = self._outages.get(name)
        # Before `failed_at`, the clock has been set back, and the times mean nothing.
        return outage if outage and outage.failed_at <= self._clock() < outage.retry_at + margin else None

    def enter(self, name: str) -> None:
        """Notes a request through an open gate. After an outage it is the probe, and closes the gate."""
        if (outage := self._outages.get(name)) and outage.retry_at:
            outage.failed_at = now = self._clock()
            outage.retry_at = now + PROBE_SECONDS

    def succeeded(self, name: str, sent_at: float) -> None:
        """Opens the gate, unless the provider has since asked for a wait, or failed a later request."""
        if (outage := self._outages.get(name)) and (
            sent_at >= outage.since and self._clock() >= outage.retry_after
        ):
            del self._outages[name]

    def failed(self, name: str, caller: str, wording: tuple[str, str, str], retry_after: float) -> Outage:
        """Notes a transient fault. `wording` is its problem, advice and hint."""
        now = self._clock()
        outage = self._outages.get(name)
        if outage is None or not outage.failed_at <= now < outage.failed_at + 10 * MAX_RETRY_SECONDS:
            asked_for = outage.retry_after if outage and outage.failed_at <= now else 0
            outage = self._outages[name] = Outage(now, *wording, retry_after=asked_for)
        outage.problem, outage.advice, outage.hint = wording
        outage.failed_at = now
        outage.callers.pop(caller, None)
        outage.callers[caller] = None
        if retry_after > 0:
            outage.retry_after = max(outage.retry_after, now + retry_after)
        if outage.retry_after > now:
            outage.retry_at = outage.retry_after
        elif outage.retry_at or len(outage.callers) > 1:
            outage.retry_at = now + retry_delay(now - outage.since)
        return outage

    def restore(self, retry_after: Mapping[str, float], problem: str) -> None:
        """Closes gates for the waits that providers have asked of another process, or an earlier one."""
        now = self._clock()
        for name, until in retry_after.items():
            if until > now and name not in self._outages:
                self.failed(name, "", (problem, "try again later", ""), until - now)
