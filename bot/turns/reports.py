"""What a turn has said, and the JSON in which a script gets it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from bot.config.config import Config
from bot.core.amounts import milliseconds
from bot.core.channel import Content
from bot.core.markdown import unescape
from bot.core.routes import decode_route, is_same_place
from bot.sessions import posts
from bot.sessions.choices import models_of
from bot.subagents import output_schema
from bot.turns import delivery
from storage import outbox, runs, sessions
from storage.spend import Cost
from storage.tables import Run, Session, Turn
from storage.transaction import Transaction


def own_runs(tx: Transaction, turn: Turn) -> list[Run]:
    """Without those of sub-agents or other conversations, and any that went on after it had ended."""
    mine = (
        run for run in runs.of_tree(tx, turn.id) if not run.task_id and is_same_place(run.route, turn.route)
    )
    if turn.ended_at is None:
        return list(mine)
    return [run for run in mine if run.ended_at is not None and run.ended_at <= turn.ended_at]


def payloads_of(tx: Transaction, turn: Turn) -> list[Content]:
    said = _posted(tx, turn, [run.id for run in own_runs(tx, turn)])
    if not turn.output_schema:
        return said
    return [replace(answer, text=output_schema.unfenced(answer.text)) for answer in said[-1:]]


def notices_of(tx: Transaction, turn: Turn) -> list[str]:
    return [content.text.removeprefix("-# ") for content in _posted(tx, turn, [turn.id])]


@dataclass(frozen=True, slots=True)
class TurnView:
    """A turn, with what it said and what it used."""

    turn: Turn
    session: Session
    model: str  # the last that answered, else the one that would have
    payloads: list[Content]
    notices: list[str]
    seconds: float
    cost: Cost  # with its sub-agents'
    delivery_status: dict[str, Any] | None  # if a delivery was asked for

    @classmethod
    def load(cls, tx: Transaction, config: Config, turn: Turn) -> Self:
        payloads, session = payloads_of(tx, turn), sessions.get(tx, turn.session_key)
        answered_by = next(filter(None, (run.model for run in reversed(own_runs(tx, turn)))), None)
        is_delivered = turn.delivery_route or turn.delivery_refusal
        return cls(
            turn=turn,
            session=session,
            model=answered_by or turn.model or models_of(config, session)[0],
            payloads=payloads,
            notices=[unescape(notice) for notice in notices_of(tx, turn) if notice != turn.error],
            seconds=(turn.ended_at or tx.now) - turn.created_at,
            cost=Cost.total(map(Cost.of, runs.of_tree(tx, turn.id))),
            delivery_status=delivery.status_of(tx, turn, len(payloads)) if is_delivered else None,
        )

    def to_json(self) -> dict[str, object]:
        turn = self.turn
        return {
            "runId": turn.id,
            "status": turn.outcome,
            "payloads": [_payload(it) for it in self.payloads],
            "meta": self._meta(),
            **({"error": {"message": unescape(turn.error)}} if turn.error else {}),
            **({"deliveryStatus": self.delivery_status} if self.delivery_status else {}),
        }

    def _meta(self) -> dict[str, object]:
        provider, _, model = self.model.partition("/")
        cost = self.cost
        return {
            "durationMs": milliseconds(self.seconds),
            "aborted": self.turn.outcome == "timeout",
            "costUsd": cost.known_usd,
            "agentMeta": {
                "sessionId": self.session.id,
                "sessionKey": self.session.key,
                "provider": provider,
                "model": model,
                "usage": {
                    "input": cost.input_tokens,
                    "output": cost.output_tokens,
                    "total": cost.total_tokens,
                },
            },
            **({"notices": self.notices} if self.notices else {}),
        }


def _posted(tx: Transaction, turn: Turn, sources: Sequence[str]) -> list[Content]:
    place = decode_route(turn.route).place
    rows = [post for source in sources for post in outbox.of_source(tx, source) if post.place == place]
    return [posts.content_of(post) for post in sorted(rows, key=lambda post: post.id) if post.content]


def _payload(content: Content) -> dict[str, Any]:
    paths = [file.path for file in content.files]
    return {"text": content.text, "mediaUrl": paths[0] if paths else None} | (
        {"mediaUrls": paths} if paths else {}
    )
