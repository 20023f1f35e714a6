"""The read model of sessions: what chat, the command line and the tools say about one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import orjson

from bot.core.amounts import duration, milliseconds
from bot.sessions.approvals.wording import WAITING
from storage import approvals, runs, tasks, transcripts
from storage.spend import Cost
from storage.tables import Session, Transcript
from storage.transaction import Transaction

RunActivity = Literal["idle", "queued", "running"]


@dataclass(frozen=True, slots=True)
class Activity:
    """What a session's live run is doing, and what it waits for."""

    state: RunActivity = "idle"
    wait_reason: str = ""  # why it waits for a model, or for room in the budget
    awaits_approval: bool = False
    awaits_tool: bool = False  # a slow one, for which it has given up its slot

    @classmethod
    def load(cls, tx: Transaction, session_key: str, task_id: str | None = None) -> Self:
        """Read the session's activity. With `task_id`, a run for any other task counts as idle."""
        run = runs.live(tx, session_key)
        if not run or task_id not in (None, run.task_id):
            return cls()
        return cls(
            state="running" if run.state == "running" else "queued",
            wait_reason=runs.wait_reason(tx, session_key),
            awaits_approval=bool(approvals.open_in(tx, session_key)),
            awaits_tool=run.slot_released_at is not None,
        )

    @property
    def is_idle(self) -> bool:
        return self.state == "idle"

    @property
    def waiting(self) -> str:
        """What the run waits for, in words, or nothing. It may quote a provider, and is not escaped."""
        if self.wait_reason:
            return f"waiting, because {self.wait_reason}"
        return WAITING if self.awaits_approval else ""


@dataclass(frozen=True, slots=True)
class SessionView:
    """A session, with what it is doing and what it has used."""

    session: Session
    activity: Activity
    unfinished_tasks: int  # that it has asked for

    @classmethod
    def load(cls, tx: Transaction, session: Session) -> Self:
        return cls(session, Activity.load(tx, session.key), len(tasks.unfinished_children(tx, session.key)))

    @property
    def status(self) -> RunActivity | Literal["waiting", "archived"]:
        if self.session.archived_at:
            return "archived"
        return "waiting" if self.activity.is_idle and self.unfinished_tasks else self.activity.state

    @property
    def model(self) -> str | None:
        """The model that was chosen for it, else the last that answered."""
        return self.session.model or self.session.last_model or None

    @property
    def cost(self) -> Cost:
        """The cost of its own runs, without its sub-agents'."""
        return Cost.of(self.session)

    def to_json(self) -> dict[str, object]:
        session, cost = self.session, self.cost
        return {
            "key": session.key,
            "sessionId": session.id,
            "agentId": session.agent_id,
            "status": self.status,
            "label": session.label or None,
            "spawnedBy": session.requester_key,
            "model": self.model,
            "updatedAt": milliseconds(session.active_at),
            "inputTokens": cost.input_tokens,
            "outputTokens": cost.output_tokens,
            "totalTokens": cost.total_tokens,
            "costUsd": cost.known_usd,
        }

    def to_tool_json(self, now: float) -> dict[str, object]:
        """Render the few fields that are worth a model's tokens."""
        session = self.session
        lineage = {"label": session.label, "spawnedBy": session.requester_key} if session.depth else {}
        return {
            "key": session.key,
            "sessionId": session.id,
            **lineage,
            "running": not self.activity.is_idle,
            "lastActive": f"{duration(now - session.active_at)} ago",
        }


@dataclass(frozen=True, slots=True)
class MessageView:
    """An entry of a transcript."""

    created_at: float
    body: dict[str, Any]  # as in the transcript file, less the providers' opaque reasoning

    @property
    def role(self) -> str:
        return str(self.body["role"])

    def to_json(self) -> dict[str, object]:
        return {"at": milliseconds(self.created_at), **self.body}

    def to_text(self) -> str:
        calls = (f"{call['name']}({call['arguments']})" for call in self.body.get("calls", ()))
        return "\n".join([self.body["text"], *calls]).strip()


@dataclass(frozen=True, slots=True)
class SessionDetails:
    """A session with its transcript and its latest messages."""

    view: SessionView
    transcript: Transcript
    messages: list[MessageView]

    @classmethod
    def load(cls, tx: Transaction, session: Session, max_messages: int) -> Self:
        transcript = transcripts.get(tx, session.id)
        start, messages = max(0, transcript.length - max_messages), []
        for entry in transcripts.entries(tx, session.id, start, transcript.length):
            (body := orjson.loads(entry.body)).pop("reasoning", None)
            messages.append(MessageView(entry.created_at, body))
        return cls(SessionView.load(tx, session), transcript, messages)

    def to_json(self, state_dir: Path) -> dict[str, object]:
        """Render all but the messages."""
        return self.view.to_json() | {
            "sessionFile": str(state_dir / self.transcript.file),
            "entries": self.transcript.length,
            "summary": self.transcript.summary or None,
        }
