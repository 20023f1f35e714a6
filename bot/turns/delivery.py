"""`--deliver`: finding the place before the turn, and saying afterwards what became of each message."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from bot.core.routes import Route, decode_route
from storage import outbox
from storage.tables import Post, Session, Turn
from storage.transaction import Transaction

INTERNAL_CHANNELS = ("cli", "terminal", "webchat", "internal")

_SUCCEEDED: dict[str, bool | str] = {
    "sent": True,
    "suppressed": True,
    "partial_failed": "partial",
    "failed": False,
}


class Destination(NamedTuple):
    """A route, or the reason that there is none. With neither, the session's last route is meant."""

    route: Route | None = None
    refusal: str = ""

    def or_last_route(self, session: Session) -> "Destination":
        if self.route or self.refusal:
            return self
        if not session.last_route:
            return Destination(refusal="no_delivery_target")
        route = decode_route(session.last_route)
        return Destination(refusal="channel_resolved_to_internal") if route.is_local else Destination(route)


def source_of(turn: Turn, index: int) -> str:
    return f"{turn.id}:{index}"


def posts_of(tx: Transaction, turn: Turn, payloads: int) -> list[Sequence[Post]]:
    return [outbox.of_source(tx, source_of(turn, index)) for index in range(payloads)]


def status_of(tx: Transaction, turn: Turn, payloads: int) -> dict[str, Any]:
    if turn.delivery_refusal or turn.outcome != "ok":
        return _status("failed", attempted=False, reason=turn.delivery_refusal or "run")
    if not payloads:
        return _status("suppressed", attempted=False, reason="no_visible_payload")
    outcomes = [_outcome(index, posts) for index, posts in enumerate(posts_of(tx, turn, payloads))]
    sent = sum(outcome["resultCount"] for outcome in outcomes)
    details: dict[str, Any] = {"attempted": True, "resultCount": sent, "payloadOutcomes": outcomes}
    if error := next((outcome["error"] for outcome in outcomes if "error" in outcome), None):
        details |= {"reason": "platform_send", "errorMessage": error}
        return (
            _status("partial_failed", sentBeforeError=True, **details)
            if sent
            else _status("failed", **details)
        )
    return (
        _status("sent", **details) if sent else _status("suppressed", reason="no_visible_result", **details)
    )


def _outcome(index: int, posts: Sequence[Post]) -> dict[str, Any]:
    sent = sum(post.message_id is not None for post in posts)
    outcome = {"index": index, "resultCount": sent}
    if error := next((post.error for post in posts if post.error), None):
        return outcome | {
            "status": "failed",
            "stage": "platform_send",
            "error": error,
            "sentBeforeError": sent > 0,
        }
    return outcome | ({"status": "sent"} if sent else {"status": "suppressed", "reason": "no_visible_result"})


def _status(status: str, **details: Any) -> dict[str, Any]:
    succeeded = _SUCCEEDED[status]
    failure = {} if succeeded is True else {"error": True}
    return {
        "status": status,
        "requested": True,
        "succeeded": succeeded,
        "resultCount": 0,
        **failure,
        **details,
    }
