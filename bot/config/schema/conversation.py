"""`messages`, `streaming`, `reset` and `threadBindings`: how a conversation goes."""

from typing import Annotated, Any, Literal

from pydantic import Field, StrictBool

from bot.config.schema.base import Amount, Count, LowerName, Name, Positive, Range, Section, renamed, section

QueueMode = Literal["steer", "followup", "collect", "interrupt"]


class ThreadBindings(Section):
    enabled: StrictBool = True
    idle_hours: Amount = 24
    max_age_hours: Amount = 0
    spawn_sessions: StrictBool = True
    default_spawn_context: Literal["fork", "isolated"] = "fork"

    @classmethod
    def respell(cls, written: dict[str, Any]) -> dict[str, Any]:
        return renamed(written, {"ttlHours": "idleHours"})


class Reset(Section):
    mode: Literal["daily", "idle", "none"] = "daily"
    at_hour: Annotated[int, Range(0, 23)] = 4
    idle_minutes: Positive | None = None


class ResetByType(Section):
    direct: Reset | None = None
    group: Reset | None = None
    thread: Reset | None = None

    @classmethod
    def respell(cls, written: dict[str, Any]) -> dict[str, Any]:
        return renamed(written, {"dm": "direct"})


class Streaming(Section):
    mode: Name = "partial"  # OpenClaw has several ways to stream, and all mean the same here


class Queue(Section):
    mode: QueueMode = "steer"
    by_channel: dict[LowerName, QueueMode] = Field(default_factory=dict)
    cap: Positive = 100

    def mode_on(self, channel: str) -> QueueMode:
        return self.by_channel.get(channel, self.mode)


class GroupChat(Section):
    visible_replies: Literal["automatic", "message_tool"] = "automatic"
    mention_patterns: tuple[str, ...] = ()
    history_limit: Count = 20


class Messages(Section):
    queue: Queue = section()
    group_chat: GroupChat = section()
    ack_reaction: str = ""
    ack_reaction_scope: Literal["group-mentions", "group-all", "direct", "all", "off", "none"] = (
        "group-mentions"
    )

    @classmethod
    def respell(cls, written: dict[str, Any]) -> dict[str, Any]:
        """`visibleReplies` is what `groupChat.visibleReplies` falls back on. DMs are always answered."""
        current = dict(written)
        if "visibleReplies" in current and isinstance(group_chat := current.get("groupChat", {}), dict):
            current["groupChat"] = {"visibleReplies": current.pop("visibleReplies")} | group_chat
        return current
