"""Tools for looking into sessions and writing to them, as far as `tools.sessions.visibility` reaches."""

from collections.abc import Sequence
from typing import ClassVar

from pydantic import Field

from bot.core import keys
from bot.core.amounts import dollars
from bot.core.arguments import Arguments
from bot.core.errors import Refused, UserError
from bot.core.exposure import Exposure
from bot.core.questions import Question, confirmation
from bot.core.quoting import RUNTIME, as_data, defuse
from bot.core.routes import decode_route
from bot.sessions import queues
from bot.sessions.audience import may_read_history
from bot.sessions.choices import agent_of, is_sandboxed, models_of, thinking_of
from bot.sessions.views import SessionView
from bot.subagents import control, lifecycle, logs, targets
from bot.subagents.caller import Caller
from bot.subagents.spawn_request import LONGEST_TASK
from bot.tools.delegation import accepted
from bot.tools.tool import Output, StoreTool
from storage import mail, runs, sessions, tasks
from storage.owners import GATEWAY
from storage.tables import Origin, Session
from storage.transaction import Transaction, origin_columns


class Listing(Arguments):
    ignored = (
        *("kinds", "activeMinutes", "label", "agentId", "search"),
        *("messageLimit", "includeDerivedTitles", "includeLastMessage"),
    )

    limit: int = Field(30, ge=1, le=200)


def sessions_list(tx: Transaction, caller: Caller, arguments: Listing) -> Output:
    """List the sessions that you can read, newest first."""
    found = sorted(_visible_sessions(tx, caller, arguments.limit), key=lambda session: -session.active_at)
    views = (SessionView.load(tx, session) for session in found[: arguments.limit])
    return {"count": len(found), "sessions": [view.to_tool_json(tx.now) for view in views]}


class Reading(Arguments):
    parameter_aliases: ClassVar = {"sessionKey": ("childSessionKey",)}

    session_key: str
    limit: int = Field(20, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=1_000_000, description="nextOffset, for older messages.")
    skip_chars: int = Field(0, ge=0, description="Reads on in messages that were cut.")
    include_tools: bool = False


def sessions_history(tx: Transaction, caller: Caller, arguments: Reading) -> Output:
    """Read a session's latest messages."""
    session = _find(tx, caller, arguments.session_key)
    page = logs.read_log(
        tx,
        caller.config,
        session,
        limit=arguments.limit,
        tools=arguments.include_tools,
        offset=arguments.offset,
        skip=arguments.skip_chars,
    )
    messages = [{"role": row.role, "text": defuse(row.text)} for row in page.rows]
    return {"sessionKey": session.key, "messages": messages, "nextOffset": page.next_offset}


class Sending(Arguments):
    ignored = ("timeoutSeconds",)
    parameter_aliases: ClassVar = {"sessionKey": ("childSessionKey", "label")}

    session_key: str = Field(description="Its childSessionKey.")
    message: str = Field(max_length=LONGEST_TASK)


def sessions_send(tx: Transaction, caller: Caller, arguments: Sending) -> Output:
    """Send a follow-up to a sub-agent, also a finished one. Its answer arrives later as a message."""
    session = _recipient(tx, caller, arguments.session_key)
    if session.depth:
        return accepted(control.send(tx, caller, tasks.of_child(tx, session.key)[-1], arguments.message))
    origin = _origin_in(caller, session)
    text = f"{RUNTIME} A message from {caller.session.key}:\n{as_data(arguments.message)}"
    queues.require_room(tx, caller.config, session.key, origin.asker)
    mail.put(tx, session.key, origin, "message", caller.config.redact.known(text), exposure=caller.exposure)
    lifecycle.advance(tx, caller.config, session)
    return {"status": "accepted", "note": "It answers in its own conversation."}


def _confirm_sending(tx: Transaction, caller: Caller, arguments: Sending) -> Question | None:
    if (session := _recipient(tx, caller, arguments.session_key)).root_key == caller.session.root_key:
        return None
    return confirmation("write to another conversation", f"To: {session.key}\n\n{arguments.message}")


def _recipient(tx: Transaction, caller: Caller, name: str) -> Session:
    session = _find(tx, caller, name, to_write=True)
    if session.key == caller.session.key:
        raise UserError("That is your own session. Just carry on.")
    if session.root_key != caller.session.root_key and not caller.is_owner:
        raise Refused("Only an owner's request can write to another conversation.")
    if is_sandboxed(caller.agent, caller.session.key) and (
        session.harness or not is_sandboxed(agent_of(caller.config, session), session.key)
    ):
        raise Refused("A sandboxed session can only write to sandboxed ones.")
    return session


def _origin_in(caller: Caller, conversation: Session) -> Origin:
    """The caller's request, moved to where that conversation answers."""
    if not conversation.last_route:
        raise UserError("That conversation has nowhere to answer yet.")
    route = decode_route(conversation.last_route)
    person = keys.person_of(conversation.key) or ""
    # In a DM, an owner's request brings the owner's notes and folders along.
    if route.is_direct and not route.is_local and not caller.config.is_owner(person):
        raise Refused("Of DMs, only an owner's can be written to. To post in another, use message.")
    # Only a gateway answers on Discord. An embedded run would take the message with it when it ends.
    owner = caller.origin.owner if route.is_local else GATEWAY
    return Origin(**origin_columns(caller.origin) | {"route": conversation.last_route, "owner": owner})


class Status(Arguments):
    session_key: str = "current"


def session_status(tx: Transaction, caller: Caller, arguments: Status) -> Output:
    """Model, token use and cost of this session, or another."""
    session = _find(tx, caller, arguments.session_key)
    cost = runs.cost_of_session(tx, session.key)
    return {
        "sessionKey": session.key,
        "model": models_of(caller.config, session)[0],
        "thinking": thinking_of(caller.config, session),
        "inputTokens": cost.input_tokens,
        "outputTokens": cost.output_tokens,
        "cost": dollars(cost.usd, cost.unpriced_calls),
    }


def _find(tx: Transaction, caller: Caller, name: str, *, to_write: bool = False) -> Session:
    if name == "current":
        return caller.session
    session = sessions.find(tx, name) or sessions.find_by_id(tx, name)
    if not session and not name.startswith("agent:"):
        session = sessions.get(tx, targets.resolve(tx, caller.session, name).child_key)
    # One answer for both, so that nobody learns which sessions exist.
    if not session or not _is_visible(tx, caller, session, to_write=to_write):
        raise Refused("No such session is visible from here. sessions_list gives those that are.")
    return session


def _is_visible(tx: Transaction, caller: Caller, session: Session, *, to_write: bool = False) -> bool:
    """A conversation answers a message in its own place, but a sub-agent's answer comes back here."""
    only_writes = to_write and not session.depth
    return _is_in_scope(tx, caller, session) and (
        only_writes or may_read_history(tx, caller.config, caller.session, caller.origin, session.key)
    )


def _is_in_scope(tx: Transaction, caller: Caller, session: Session) -> bool:
    match caller.config.tools.sessions.visibility:
        case "self":
            return session.key == caller.session.key
        case "all":
            return True
        case "agent" if session.agent_id == caller.session.agent_id:
            return True
        case _:
            return targets.is_below(tx, session.key, caller.session)


def _visible_sessions(tx: Transaction, caller: Caller, most: int) -> Sequence[Session]:
    near = list(sessions.under_root(tx, caller.session.root_key))
    if (visibility := caller.config.tools.sessions.visibility) in ("agent", "all"):
        near += sessions.most_recent(tx, caller.session.agent_id if visibility == "agent" else None, most)
    return [session for session in {it.key: it for it in near}.values() if _is_visible(tx, caller, session)]


TOOLS = (
    StoreTool(sessions_list),
    StoreTool(sessions_history, brings=Exposure.BOTH),
    StoreTool(sessions_send, confirms=_confirm_sending),
    StoreTool(session_status),
)
