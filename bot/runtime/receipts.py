"""What follows from a post having been sent, or refused for good."""

from dataclasses import replace

from bot.config.config import Config
from bot.core.channel import Button, Content
from bot.core.routes import LOCAL_ASKER, Route, decode_route
from bot.sessions import posts, threads
from bot.sessions.approvals import asking
from bot.subagents import lifecycle
from bot.turns import delivery
from storage import bindings, outbox, sessions, tasks
from storage.tables import Post
from storage.transaction import Transaction

_TELL_EVERY_SECONDS = 3600


def thread_opened(tx: Transaction, config: Config, post: Post, thread_id: str) -> None:
    outbox.confirm(tx, post, thread_id)
    if not (binding := bindings.find(tx, post.source)):
        return
    channel = decode_route(post.route)
    thread = replace(channel, target=thread_id, parent=channel.target)
    if binding.ended_at is None:
        threads.move_in(tx, config, binding, thread)
        lifecycle.advance(tx, config, sessions.get(tx, binding.session_key))
    else:
        threads.post_closing_note(
            tx, config, binding, thread, "it ended or moved before this thread was ready"
        )


def refused(tx: Transaction, config: Config, post: Post, reason: str) -> None:
    route = decode_route(post.route)
    match post.kind:
        case "script":  # the script hears of it, and decides what to do
            delivery.give_up(tx, lambda part: part.source == post.source, reason)
        case "message" if route.fallback:
            outbox.send_again(tx, post, route.fallback.encode(), route.fallback.place)
        case "message":
            outbox.give_up(tx, post, reason)
            _tell_asker(tx, config, post, reason)
        case _:
            outbox.confirm(tx, post, None)
            _do_without(tx, config, post, reason)


def file_refused(tx: Transaction, config: Config, post: Post, reason: str) -> None:
    """A reply that was too long for a few messages goes out in many, rather than not at all."""
    if post.kind == "question":  # its text would act as markup, and come after the buttons
        refused(tx, config, post, reason)
        return
    outbox.confirm(tx, post, None)
    content, route = posts.content_of(post), decode_route(post.route)
    whole, *others = content.files
    parts = [Content(text) for text in posts.split(config, route, whole.text)]
    parts.append(replace(content, text=f"-# {reason}", files=tuple(others), ping=""))
    for number, part in enumerate(parts):
        posts.put(tx, posts.origin_of(post), f"{post.key}/{number}", route, part, post.kind, post.source)


def thread_lost(tx: Transaction, config: Config, sender: str, channel_id: str, *, with_threads: bool) -> None:
    """The thread was deleted or locked, or the channel that held threads was deleted."""
    found = (
        bindings.all_open(tx) if with_threads else filter(None, [bindings.at(tx, f"{sender}:{channel_id}")])
    )
    for binding in found:
        route = decode_route(binding.route)
        if route.sender == sender and channel_id in (route.target, route.parent):
            threads.end(tx, config, binding)


def _do_without(tx: Transaction, config: Config, post: Post, reason: str) -> None:
    """For the kinds of post that are not kept for a retry."""
    if post.kind == "thread":
        _go_on_without_thread(tx, config, post, reason)
    elif post.kind == "question":
        asking.refused(tx, config, post)
    elif post.kind == "bound":
        _leave_thread(tx, config, post, reason)
    elif bindings.find(tx, post.source) and not decode_route(post.route).is_direct:
        # The notice that a thread is shut was refused too, so it goes by DM.
        outbox.send_again(tx, post, _direct(post).encode(), _direct(post).place)


def _go_on_without_thread(tx: Transaction, config: Config, post: Post, reason: str) -> None:
    notice = f"I could not open a thread, so the answer will come here. {reason}"
    if (binding := bindings.find(tx, post.source)) and binding.ended_at is None:
        is_at_work = tasks.in_hand(tx, binding.session_key)
        posts.post(tx, config, binding, notice if is_at_work else f"I could not open a thread. {reason}")
        threads.end(tx, config, binding)
        lifecycle.advance(tx, config, sessions.get(tx, binding.session_key))
    elif not post.source:
        posts.post(
            tx, config, posts.origin_of(post), notice, route=decode_route(post.route).fallback, kind="passing"
        )


def _leave_thread(tx: Transaction, config: Config, post: Post, reason: str) -> None:
    """A sub-agent's own words are for its thread alone. Elsewhere, its requester retells them."""
    if binding := bindings.latest_at(tx, post.place):
        if binding.ended_at is None:
            threads.end(tx, config, binding, "Discord refused a message")
        if not (thread := decode_route(post.route)).is_direct:
            notice = f"I cannot write in <#{thread.target}>. {reason}"
            route, once = thread.fallback or _direct(post), f"shut:{binding.id}"
            posts.post(tx, config, binding, notice, route=route, kind="passing", source=binding.id, once=once)
    if task := tasks.find(tx, post.source):
        if task.ended_at is None:
            tasks.note_told(tx, task.id, told=False)
        elif task.delivery == "delivered" and task.told_by == task.id:
            lifecycle.hand_over_again(tx, config, task)


def _tell_asker(tx: Transaction, config: Config, post: Post, reason: str) -> None:
    """The channel itself cannot be told."""
    route = decode_route(post.route)
    if not route.is_direct and post.asker != LOCAL_ASKER:
        posts.post(
            tx,
            config,
            posts.origin_of(post),
            f"I have an answer for you that I cannot post in {route.link}. {reason}",
            route=_direct(post),
            kind="passing",
            once=f"refused:{post.place}:{post.asker}:{tx.now // _TELL_EVERY_SECONDS:.0f}",
            buttons=[Button("Retry", "resend", str(post.id))],
        )


def _direct(post: Post) -> Route:
    return Route.to_person(post.asker, decode_route(post.route).account)
