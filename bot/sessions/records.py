"""Sessions as scripts read them."""

from pathlib import Path
from typing import Any

import orjson

from storage import runs, tasks, transcripts
from storage.tables import Session
from storage.transaction import Transaction

Json = dict[str, Any]


def session_record(tx: Transaction, session: Session) -> Json:
    return {
        "key": session.key,
        "sessionId": session.id,
        "agentId": session.agent_id,
        "status": status_of(tx, session),
        "label": session.label or None,
        "spawnedBy": session.requester_key,
        "model": session.model or session.last_model or None,
        "updatedAt": round(session.active_at * 1000),
        "inputTokens": session.input_tokens,
        "outputTokens": session.output_tokens,
        "totalTokens": session.input_tokens + session.output_tokens,
        "costUsd": None if session.unpriced_calls else session.usd,
    }


def session_in_full(tx: Transaction, session: Session, state_dir: Path) -> Json:
    transcript = transcripts.get(tx, session.id)
    return session_record(tx, session) | {
        "sessionFile": str(state_dir / transcript.file),
        "entries": transcript.length,
        "summary": transcript.summary or None,
    }


def status_of(tx: Transaction, session: Session) -> str:
    if session.archived_at:
        return "archived"
    if run := runs.live(tx, session.key):
        return run.state
    return "waiting" if tasks.unfinished_children(tx, session.key) else "idle"


def latest_messages(tx: Transaction, session: Session, most: int) -> list[Json]:
    """As in the transcript file, less the providers' opaque reasoning."""
    length = transcripts.get(tx, session.id).length
    messages = []
    for row in transcripts.entries(tx, session.id, max(0, length - most), length):
        (entry := orjson.loads(row.body)).pop("reasoning", None)
        messages.append({"at": round(row.created_at * 1000), **entry})
    return messages
