"""`sessions_search`, which reaches as far as the other session tools do."""

from collections.abc import Sequence
from typing import ClassVar

from pydantic import Field

from bot.core.arguments import Arguments
from bot.core.quoting import defuse
from bot.core.zones import timestamp
from bot.sessions.audience import may_read_history
from bot.sessions.search.finding import EVERYWHERE, Hit, find
from bot.sessions.search.passages import mark
from bot.subagents.caller import Caller
from bot.tools.tool import Output, OutsideTool
from storage.transaction import Transaction

LOOK_FURTHER = 5  # since hits in other audiences' conversations are dropped


class Searching(Arguments):
    parameter_aliases: ClassVar = {"limit": ("count", "maxResults")}

    query: str
    limit: int = Field(8, ge=1, le=25)


async def sessions_search(caller: Caller, arguments: Searching) -> Output:
    """Find past messages and results with all these words or "phrases", newest first."""
    assert caller.store
    most = arguments.limit * (
        LOOK_FURTHER if caller.config.tools.sessions.visibility in ("agent", "all") else 1
    )
    found = await find(caller.store, caller.config, arguments.query, _scope(caller), most)
    hits = (await caller.store.read(_readable, caller, found))[: arguments.limit]
    results = [
        {"sessionKey": hit.session_key, "from": defuse(hit.speaker) or hit.role}
        | {"at": timestamp(hit.at, caller.config.timezone), "snippet": defuse(hit.snippet)}
        for hit in hits
    ]
    return {"results": results}


def _readable(tx: Transaction, caller: Caller, hits: Sequence[Hit]) -> list[Hit]:
    config, session, origin = caller.config, caller.session, caller.origin
    return [hit for hit in hits if may_read_history(tx, config, session, origin, hit.session_key)]


def _scope(caller: Caller) -> Sequence[str]:
    session = caller.session
    return {
        "self": [mark("session", session.key)],
        "tree": [mark("below", session.key)],
        "agent": [mark("below", session.key), mark("agent", session.agent_id)],
        "all": EVERYWHERE,
    }[caller.config.tools.sessions.visibility]


TOOLS = (OutsideTool(sessions_search, read_only=True),)
