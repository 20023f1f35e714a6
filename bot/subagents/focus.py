"""Who may bind which session to which thread."""

from contextlib import suppress

from bot.core import keys
from bot.core.errors import Refused, UserError
from bot.core.routes import Route, decode_route
from bot.sessions import threads
from bot.subagents import lifecycle, targets
from bot.subagents.caller import Caller
from storage import bindings, sessions, tasks
from storage.tables import Binding, Origin, Session
from storage.transaction import Transaction

MOST_CANDIDATES = 5


def find_session(tx: Transaction, caller: Caller, target: str) -> Session:
    target = target.strip().strip("`")
    task = tasks.find(tx, target)
    if session := sessions.find(tx, task.child_key if task else target) or sessions.find_by_id(tx, target):
        return session
    here = decode_route(caller.origin.route)
    keys_in_reach = conversations_in_reach(tx, caller.session.key, caller.session.agent_id, here)
    *others, last = (sessions.get(tx, key) for key in keys_in_reach)
    for conversation in others:
        with suppress(targets.NoSuchTask):
            return _find_in(tx, conversation, target)
    return _find_in(tx, last, target)


def conversations_in_reach(tx: Transaction, key: str, agent_id: str, here: Route) -> list[str]:
    """In a thread, people also mean the tasks of its channel."""
    channel_key = keys.conversation_key(agent_id, here.parent_channel, "", "") if here.parent else key
    found = (sessions.find(tx, it) for it in (key, channel_key))
    return list(dict.fromkeys(session.root_key for session in found if session))


def focus(tx: Transaction, caller: Caller, session: Session) -> bool:
    if session.root_key != caller.session.root_key and not _asked_for(tx, caller, session):
        raise Refused("You can focus only this conversation's sub-agents, and those that you started.")
    return bind(tx, caller, session)


def bind(tx: Transaction, caller: Caller, session: Session) -> bool:
    """Binds this thread or DM. In a channel it asks for a new thread instead, and returns True."""
    config, here = caller.config, decode_route(caller.origin.route)
    threads.require_enabled(config, here)
    if not ((home := _home(tx, session)) and _has_same_audience(home, here)):
        raise Refused("That session belongs to another place, and other people can read this one.")
    if (
        not session.depth
        and session.key == caller.session.key
        and here.can_be_bound
        and not bindings.at(tx, here.place)
    ):
        raise UserError("Messages here already go to that session.")
    if earlier := bindings.of_session(tx, session.key):
        if earlier.place == here.place:
            raise UserError(f"Messages here already go to {threads.title_of(tx, session)}.")
        require_control(tx, caller, earlier)
        threads.end(tx, config, earlier, "it has moved to another thread")
    if occupant := bindings.at(tx, here.place):
        require_control(tx, caller, occupant)
        threads.end(tx, config, occupant, "another session has taken its place")
    if is_channel := not here.can_be_bound:
        threads.open_for(tx, config, session, caller.origin)
    else:
        threads.bind_here(tx, config, session, caller.origin)
    lifecycle.advance(tx, config, session)  # it may have been waiting for another thread
    return is_channel


def require_control(tx: Transaction, caller: Caller, binding: Binding) -> None:
    if not (caller.may_control(binding) or _asked_for(tx, caller, sessions.get(tx, binding.session_key))):
        raise Refused("Only the person who bound this session or asked for it, or an owner, can do that.")


def _find_in(tx: Transaction, conversation: Session, target: str) -> Session:
    try:
        return sessions.get(tx, targets.resolve(tx, conversation, target).child_key)
    except targets.NoSuchTask:
        # A session keeps its label after its task has left the list.
        if not (named := sessions.labelled(tx, conversation.root_key, target)):
            raise
        if len(named) > 1:
            numbers = " or ".join(
                f"`#{tasks.number_for(tx, it.root_key, it.key)}` (<t:{int(it.active_at)}:R>)"
                for it in named[-MOST_CANDIDATES:]
            )
            raise UserError(f"Several sub-agents have that label. Use {numbers}.") from None
        return named[0]


def _asked_for(tx: Transaction, caller: Caller, session: Session) -> bool:
    first = _first_task(tx, session)
    return caller.is_owner or (first is not None and first.asker == caller.origin.asker)


def _first_task(tx: Transaction, session: Session) -> Origin | None:
    return next(iter(tasks.of_child(tx, session.key)), None)


def _home(tx: Transaction, session: Session) -> Route | None:
    """A conversation that only scripts have used has none."""
    first = _first_task(tx, session)
    stored = first.route if first else sessions.get(tx, session.root_key).last_route
    return decode_route(stored) if stored else None


def _has_same_audience(home: Route, here: Route) -> bool:
    """Even a narrower place would leak: what is said there reaches the requester's transcript."""
    if home.private or here.private:
        return home.target == here.target
    return home.parent_channel.target == here.parent_channel.target
