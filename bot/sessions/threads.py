"""The life of a thread binding: asking for the thread, moving in, and ending."""

from dataclasses import replace

from bot.config.channels import policy_of
from bot.config.config import Config
from bot.core.channel import Button, Content
from bot.core.durations import in_words
from bot.core.errors import Refused
from bot.core.markdown import escape, shorten
from bot.core.routes import Route, decode_route
from bot.sessions import posts
from storage import bindings, runs, sessions, tasks
from storage.bindings import Limits
from storage.tables import Binding, Origin, Post, Session
from storage.transaction import Transaction

LONGEST_THREAD_NAME = 100
DEFAULT_THREAD_NAME = "Conversation"


def name_of(session: Session) -> str:
    return session.label or "this conversation"


def title_of(tx: Transaction, session: Session) -> str:
    """Returns the session's name in bold, after its number if it is a sub-agent."""
    number = f"`#{tasks.number_for(tx, session.root_key, session.key)}` " if session.depth else ""
    return f"{number}**{escape(name_of(session))}**"


def require_enabled(config: Config, route: Route) -> None:
    if not policy_of(config, route).thread_bindings().enabled:
        raise Refused("Binding threads is turned off here (`threadBindings.enabled`).")


def open_for(
    tx: Transaction, config: Config, session: Session, origin: Origin, *, for_one_task: bool = False
) -> None:
    """Asks for a public thread in the origin's channel or, from a thread, beside it."""
    here = decode_route(origin.route)
    binding = _create(tx, config, session, origin, for_one_task)
    channel = here.parent_channel
    opener = opener_for(shorten(session.label or DEFAULT_THREAD_NAME, LONGEST_THREAD_NAME))
    if session.depth:
        opener = replace(opener, text=f"🧵 {title_of(tx, session)}")
    posts.put(tx, origin, opener_key(binding), channel, opener, "thread", source=binding.id)


def opener_for(name: str) -> Content:
    """Returns the message that a thread of this name starts from."""
    return Content(f"🧵 **{escape(name)}**", thread_name=name)


def opener_key(binding: Binding) -> str:
    return f"thread:{binding.id}"


def opens_thread(post: Post) -> bool:
    """Whether sending the post makes a thread.

    In a forum one call makes both the thread and its opener. Elsewhere the opener is a message in the
    channel's queue, and the thread a second post in its own, so that no reply waits for it.
    """
    route = decode_route(post.route)
    return post.kind == "thread" and bool(route.forum or route.parent)


def bind_here(tx: Transaction, config: Config, session: Session, origin: Origin) -> None:
    move_in(tx, config, _create(tx, config, session, origin, for_one_task=False), decode_route(origin.route))


def move_in(tx: Transaction, config: Config, binding: Binding, route: Route) -> None:
    binding = bindings.settle_in(tx, binding, route.encode(), route.place)
    name = title_of(tx, sessions.get(tx, binding.session_key))
    how = "" if route.is_direct else ", with no mention needed"
    note = f"Messages here go to {name}{how}.\n-# {limits_in_words(binding)}"
    posts.post(tx, config, binding, note, kind="bound")


def end(tx: Transaction, config: Config, binding: Binding, why: str = "") -> None:
    """Without a reason there is no closing note: the thread is gone, or cannot take one."""
    bindings.end(tx, binding)
    session = sessions.get(tx, binding.session_key)
    if why and binding.place:
        post_closing_note(tx, config, binding, decode_route(binding.route), why)
    if session.depth and not tasks.in_hand(tx, session.key):
        rest(tx, config, session)


def post_closing_note(tx: Transaction, config: Config, binding: Binding, route: Route, why: str) -> None:
    name = title_of(tx, sessions.get(tx, binding.session_key))
    note, resume = f"Messages here no longer go to {name}: {why}.", Button("Resume", "resume", binding.id)
    posts.post(tx, config, binding, note, route=route, kind="passing", buttons=[resume])


def end_due(tx: Transaction, config: Config) -> None:
    for binding in bindings.due(tx):
        session = sessions.get(tx, binding.session_key)
        at_work = runs.live(tx, session.key) or (session.depth and tasks.in_hand(tx, session.key))
        active_at = tx.now if at_work else max(binding.active_at, session.active_at if session.depth else 0)
        if binding.max_age_seconds and binding.created_at + binding.max_age_seconds <= tx.now:
            end(tx, config, binding, f"its time limit of {in_words(binding.max_age_seconds)} is up")
        elif binding.idle_seconds and active_at + binding.idle_seconds <= tx.now:
            end(tx, config, binding, f"it was quiet for {in_words(binding.idle_seconds)}")
        else:
            bindings.reschedule(tx, binding.id, active_at)


def rest(tx: Transaction, config: Config, child: Session) -> None:
    """A child with nothing to do is archived in time, unless people can still talk to it."""
    minutes = config.agents.defaults.subagents.archive_after_minutes
    if bindings.of_session(tx, child.key):
        sessions.rest(tx, child, None)
    elif child.cleanup == "delete":
        sessions.rest(tx, child, tx.now)
    else:
        sessions.rest(tx, child, tx.now + minutes * 60 if minutes else None)


def limits_in_words(binding: Binding) -> str:
    ends = [
        "when its task is done" if binding.for_one_task else "",
        f"after {in_words(binding.idle_seconds)} of quiet" if binding.idle_seconds else "",
        f"{in_words(binding.max_age_seconds)} after it began" if binding.max_age_seconds else "",
    ]
    listed = ", ".join(filter(None, ends))
    return f"This ends {listed}, or with `/unfocus`." if listed else "This ends with `/unfocus`."


def _create(tx: Transaction, config: Config, session: Session, origin: Origin, for_one_task: bool) -> Binding:
    settings = policy_of(config, decode_route(origin.route)).thread_bindings()
    sessions.rouse(tx, session)
    limits = Limits(settings.idle_hours * 3600, settings.max_age_hours * 3600)
    return bindings.create(tx, session.key, origin, limits, for_one_task=for_one_task)
