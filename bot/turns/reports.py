"""What a turn has said, and the JSON in which a script gets it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bot.config.config import Config
from bot.core.channel import Content
from bot.core.markdown import unescape
from bot.core.routes import decode_route
from bot.sessions import posts
from bot.sessions.choices import models_of
from bot.subagents import output_schema
from bot.turns import delivery
from storage import outbox, runs, sessions
from storage.tables import Run, Turn
from storage.transaction import Transaction


def own_runs(tx: Transaction, turn: Turn) -> list[Run]:
    """Without those of sub-agents or other conversations, and any that went on after it had ended."""
    mine = (run for run in runs.of_tree(tx, turn.id) if not run.task_id and run.route == turn.route)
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


def report(tx: Transaction, config: Config, turn: Turn) -> dict[str, Any]:
    payloads, session = payloads_of(tx, turn), sessions.get(tx, turn.session_key)
    all_runs = runs.of_tree(tx, turn.id)
    used = {
        "input": sum(run.input_tokens for run in all_runs),
        "output": sum(run.output_tokens for run in all_runs),
    }
    answered_by = next(filter(None, (run.model for run in reversed(own_runs(tx, turn)))), None)
    provider, _, model = (answered_by or turn.model or models_of(config, session)[0]).partition("/")
    meta: dict[str, Any] = {
        "durationMs": round(((turn.ended_at or tx.now) - turn.created_at) * 1000),
        "aborted": turn.outcome == "timeout",
        "costUsd": None if any(run.unpriced_calls for run in all_runs) else sum(run.usd for run in all_runs),
        "agentMeta": {
            "sessionId": session.id,
            "sessionKey": session.key,
            "provider": provider,
            "model": model,
            "usage": used | {"total": sum(used.values())},
        },
    }
    result: dict[str, Any] = {
        "runId": turn.id,
        "status": turn.outcome,
        "payloads": list(map(_payload, payloads)),
        "meta": meta,
    }
    if turn.error:
        result["error"] = {"message": unescape(turn.error)}
    if notices := [unescape(notice) for notice in notices_of(tx, turn) if notice != turn.error]:
        meta["notices"] = notices
    if turn.delivery_route or turn.delivery_refusal:
        result["deliveryStatus"] = delivery.status_of(tx, turn, len(payloads))
    return result


def _posted(tx: Transaction, turn: Turn, sources: Sequence[str]) -> list[Content]:
    place = decode_route(turn.route).place
    rows = [post for source in sources for post in outbox.of_source(tx, source) if post.place == place]
    return [posts.content_of(post) for post in sorted(rows, key=lambda post: post.id)]


def _payload(content: Content) -> dict[str, Any]:
    paths = [file.path for file in content.files]
    return {"text": content.text, "mediaUrl": paths[0] if paths else None} | (
        {"mediaUrls": paths} if paths else {}
    )
