"""`--deliver`: where a turn's answer goes, and what became of each of its messages."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from bot.core.routes import Route, decode_route
from storage import outbox, turns
from storage.tables import Post, Session, Turn
from storage.transaction import Transaction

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
    senders: Collection[str] = ()  # those through which the last route can be reached

    def or_last_route(self, session: Session, account: str | None) -> "Destination":
        if self.route or self.refusal:
            return self
        if not session.last_route:
            return Destination(refusal="no_delivery_target")
        route = decode_route(session.last_route)
        if route.is_local:
            return Destination(refusal="channel_resolved_to_internal")
        route = replace(route, account=account or route.account)
        return Destination(route) if route.sender in self.senders else Destination(refusal="unknown_channel")


def source_of(turn: Turn, index: int) -> str:
    return f"{turn.id}:{index}"


def is_of(post: Post, turn_id: str) -> bool:
    return post.source.rpartition(":")[0] == turn_id


def is_under_way(tx: Transaction, turn_id: str) -> bool:
    return any(is_of(post, turn_id) for post in turns.undelivered(tx))


def give_up(tx: Transaction, is_meant: Callable[[Post], bool], reason: str) -> None:
    for post in filter(is_meant, turns.undelivered(tx)):
        outbox.give_up(tx, post, reason)


def give_up_queued(tx: Transaction, turn_id: str) -> None:
    """A message that is on its way may yet arrive, so only its sender can report it as failed."""
    on_their_way = {post.id for post in outbox.next_in_each_place(tx, turns.get(tx, turn_id).owner)}
    reason = "An earlier message for that channel is stuck."
    give_up(tx, lambda post: is_of(post, turn_id) and post.id not in on_their_way, reason)


def status_of(tx: Transaction, turn: Turn, payloads: int) -> dict[str, Any]:
    if turn.delivery_refusal or turn.outcome != "ok":
        return _status("failed", attempted=False, reason=turn.delivery_refusal or "run")
    if not payloads:
        return _status("suppressed", attempted=False, reason="no_visible_payload")
    outcomes = [_outcome(index, outbox.of_source(tx, source_of(turn, index))) for index in range(payloads)]
    sent = sum(outcome["resultCount"] for outcome in outcomes)
    details: dict[str, Any] = {"attempted": True, "resultCount": sent, "payloadOutcomes": outcomes}
    if failed := next((outcome for outcome in outcomes if "error" in outcome), None):
        details |= {"reason": failed["stage"], "errorMessage": failed["error"]}
        if sent:
            return _status("partial_failed", sentBeforeError=True, **details)
        return _status("failed", **details)
    if sent:
        return _status("sent", **details)
    return _status("suppressed", reason=outcomes[0]["reason"], **details)


def _outcome(index: int, posts: Sequence[Post]) -> dict[str, Any]:
    sent = sum(post.message_id is not None for post in posts)
    outcome = {"index": index, "resultCount": sent}
    verdict: dict[str, Any] = next((post.verdict for post in posts if post.verdict), {})
    if error := next((post.error for post in posts if post.error and not post.message_id), None):
        return outcome | {
            "status": "failed",
            "stage": "platform_send",
            "error": error,
            "sentBeforeError": sent > 0,
            **verdict,
        }
    return outcome | (
        {"status": "sent"} if sent else {"status": "suppressed", "reason": "no_visible_result", **verdict}
    )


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
