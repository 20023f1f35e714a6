"""A turn through the gateway."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from bot.gateway.address import Address, look_up
from bot.gateway.client import Gone, Silent, call

Json = dict[str, Any]

SILENCE_SECONDS = 4  # the gateway says something every second
RESTART_SECONDS = 10  # how long a gateway that went away in mid-turn has to come back
OVERTIME_SECONDS = 90  # covers looking up a target, or a delivery, at their slowest
_POLL_SECONDS = 0.1


class NoAnswer(Exception):
    def __init__(self, *, was_asked: bool, was_accepted: bool = False) -> None:
        self.was_accepted = was_accepted
        self.was_asked = was_asked  # if so, only the store knows whether the turn has begun


def run_turn(state_dir: Path, request: Json, tell: Callable[[Json], None]) -> Json:
    if not (address := look_up(state_dir)):
        raise NoAnswer(was_asked=False)
    return _Waiting(state_dir, request, tell).until_done(address)


def abort(state_dir: Path, run_id: str) -> bool:
    """False if no gateway could be told."""
    with suppress(Gone, Silent):
        if address := look_up(state_dir):
            return bool(list(call(address, f"/v1/chat.abort?runId={run_id}", {}, SILENCE_SECONDS)))
    return False


class _Waiting:
    def __init__(self, state_dir: Path, request: Json, tell: Callable[[Json], None]) -> None:
        self._state_dir = state_dir
        self._request = request
        self._tell = tell
        self._asked_at = time.monotonic()
        self._deadline: float | None = None  # known once the turn has been accepted

    def until_done(self, address: Address | None) -> Json:
        while address:
            with suppress(Gone, Silent):
                if report := self._listen(address):
                    return report
            if self._deadline is None or time.monotonic() > self._deadline:
                break
            address = self._await_gateway()
        raise NoAnswer(was_asked=True, was_accepted=self._deadline is not None)

    def _listen(self, address: Address) -> Json | None:
        path = "/v1/agent" if self._deadline is None else "/v1/agent?attach"
        for line in call(address, path, self._request, SILENCE_SECONDS):
            if "report" in line:
                return _as_from_gateway(line["report"])
            if "accepted" in line and self._deadline is None:
                self._deadline = time.monotonic() + (line["timeout"] or math.inf)
            if time.monotonic() > (self._deadline or self._asked_at) + OVERTIME_SECONDS:
                raise Silent  # it lives, but gets nowhere, as when its store is locked
            self._tell(line)
        return None

    def _await_gateway(self) -> Address | None:
        for _ in range(round(RESTART_SECONDS / _POLL_SECONDS)):
            time.sleep(_POLL_SECONDS)
            if address := look_up(self._state_dir):
                return address
        return None


def _as_from_gateway(report: Json) -> Json:
    if "meta" not in report:
        return report
    report["meta"]["transport"] = "gateway"
    return report | {
        "summary": {"ok": "completed", "timeout": "aborted"}.get(report["status"], "failed"),
        "result": {key: report[key] for key in ("payloads", "meta", "deliveryStatus") if key in report},
    }
