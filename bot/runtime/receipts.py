"""What follows from a post having been sent, or refused for good."""

from dataclasses import replace

from bot.config.config import Config
from bot.core.channel import Button, Content, FileRefused, MessageRefused, Sent, Undeliverable
from bot.core.quoting import RUNTIME, defuse
from bot.core.routes import LOCAL_ASKER, Route, decode_route
from bot.sessions import posts, threads
from bot.sessions.approvals import asking
from bot.subagents import lifecycle
from bot.turns import delivery
from storage import bindings, mail, outbox, runs, sessions, tasks, turns
from storage.tables import Origin, Post
from storage.transaction import Transaction

INTERNAL_ERROR = "Something went wrong on my side; the details are in the bot's log."

_TELL_EVERY_SECONDS = 3600
_NOT_POSTED = "A recent message of yours, or a part of it, was refused and not posted. People were told so."


def sent(tx: Transaction, config: Config, post: Post, arrived: Sent | None) -> None:
    """Stores that the post has gone out. `arrived` is None if that left no new message."""
    if post.kind == "thread" and not arrived:
        _place_refused(tx, config, post, "Its first message was deleted.")
        return
    outbox.confirm(tx, post, arrived.id if arrived else None)
    if not arrived:
        return
    if post.kind == "thread":
        _continue_thread(tx, config, post, arrived.id)
    elif arrived.file_notes:
        notes = " ".join(arrived.file_notes)
        _tell_model(tx, post, f"A recent message of yours was posted, but a file was not sent. {notes}")


def refused(tx: Transaction, config: Config, post: Post, refusal: Undeliverable) -> None:
    """Settles a post that cannot be sent, or gives it content that can."""
    if not (stored := outbox.find_unsent(tx, post)):
        return
    match refusal:
        case FileRefused():
            _file_refused(tx, config, stored, str(refusal))
        case MessageRefused():
            _message_refused(tx, config, stored, str(refusal))
        case _:
            _place_refused(tx, config, stored, str(refusal))


def _continue_thread(tx: Transaction, config: Config, post: Post, message_id: str) -> None:
    """Asks for the thread once its opener is there, and moves the session in once the thread is."""
    if not (binding := bindings.find(tx, post.source)):
        return
    route = decode_route(post.route)
    thread = route if route.parent else route.thread(message_id)
    if not threads.opens_thread(post):
        content = Content("", thread_name=posts.content_of(post).thread_name)
        posts.put(tx, posts.origin_of(post), f"{post.key}/open", thread, content, "thread", binding.id)
    elif binding.ended_at is None:
        threads.move_in(tx, config, binding, thread)
        lifecycle.advance(tx, config, sessions.get(tx, binding.session_key))
    else:
        threads.post_closing_note(
            tx, config, binding, thread, "it ended or moved before this thread was ready"
        )


def _place_refused(tx: Transaction, config: Config, post: Post, reason: str) -> None:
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


def _message_refused(tx: Transaction, config: Config, post: Post, reason: str) -> None:
    """Says so where the message would have stood. A place that refuses even that takes nothing."""
    is_draft = post.kind == "passing" and not post.replaces and runs.find(tx, post.source)
    if is_draft or not post.content:  # a draft's finished text is judged by itself
        outbox.confirm(tx, post, None)
        return
    content = posts.content_of(post)
    if content.is_substitute and content.files:
        outbox.substitute(tx, post, posts.encode(replace(content, files=())))
    elif content.is_substitute:
        _place_refused(tx, config, post, reason)
    elif post.kind == "thread":
        _rename_thread(tx, post, content, reason)
    elif post.kind == "question":  # it goes to the approvers' DMs: nobody may allow what they cannot see
        _add_notice(tx, post, f"-# ⚠️ I could not post a request for approval here. {reason}")
        _place_refused(tx, config, post, reason)
    elif post.kind == "script":
        _place_refused(tx, config, post, reason)
        _add_notice(tx, post, posts.substitute_for(Content(""), reason).text)
        _tell_model(tx, post, f"{_NOT_POSTED} {reason}")
    else:
        outbox.substitute(tx, post, posts.encode(posts.substitute_for(content, reason)))
        if post.kind != "passing":
            outbox.keep_refused(tx, post, reason)
            _tell_model(tx, post, f"{_NOT_POSTED} {reason}")


def _rename_thread(tx: Transaction, post: Post, content: Content, reason: str) -> None:
    notice = f"-# ⚠️ This thread could not have the name that was meant for it. {reason}"
    plain = threads.opener_for(threads.DEFAULT_THREAD_NAME)
    text = f"{plain.text}\n{notice}" if content.text else ""
    outbox.substitute(tx, post, posts.encode(replace(plain, text=text, is_substitute=True)))
    if not text:
        _add_notice(tx, post, notice)
    _tell_model(
        tx, post, f'A new thread\'s name was refused, so it is called "{plain.thread_name}". {reason}'
    )


def _file_refused(tx: Transaction, config: Config, post: Post, reason: str) -> None:
    """A reply that was too long for a few messages goes out in many, rather than not at all."""
    if post.kind == "question":  # its text would act as markup, and come after the buttons
        _place_refused(tx, config, post, reason)
        return
    outbox.confirm(tx, post, None)
    content, route = posts.content_of(post), decode_route(post.route)
    later = [it for it in outbox.unsent_in(tx, post.place) if it.owner == post.owner]
    whole, *others = content.files
    parts = [Content(text) for text in posts.split(config, route, whole.text)]
    mention = f"<@{content.ping}>\n" if content.ping else ""
    parts.append(replace(content, text=f"{mention}-# {reason}", files=tuple(others)))
    for number, part in enumerate(parts):
        posts.put(tx, posts.origin_of(post), f"{post.key}/{number}", route, part, post.kind, post.source)
    outbox.move_to_back(tx, sorted(later, key=lambda it: it.id))


def _add_notice(tx: Transaction, post: Post, text: str) -> None:
    notice, route = Content(text, is_substitute=True), decode_route(post.route)
    posts.put(tx, posts.origin_of(post), f"{post.key}/notice", route, notice, "passing")


def _tell_model(tx: Transaction, post: Post, text: str) -> None:
    """Leaves a note that the post's author reads at its next step. It starts no run."""
    if (author := _author(tx, post)) and sessions.find(tx, author[0]):
        mail.put(tx, *author, "completion", f"{RUNTIME} {defuse(text)}", wakes=False)


def _author(tx: Transaction, post: Post) -> tuple[str, Origin] | None:
    """Returns the key of the session that caused the post, and the work that it was doing."""
    if task := tasks.find(tx, post.source):
        return task.child_key, task
    if work := runs.find(tx, post.source) or turns.find(tx, post.source.rpartition(":")[0]):
        return work.session_key, work
    if binding := bindings.find(tx, post.source):
        return sessions.get(tx, binding.session_key).requester_key or binding.session_key, binding
    return None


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
    elif post.content and bindings.find(tx, post.source) and not decode_route(post.route).is_direct:
        # The notice that a thread is shut was refused too, so it goes by DM.
        outbox.send_again(tx, post, _direct(post).encode(), _direct(post).place)


def _go_on_without_thread(tx: Transaction, config: Config, post: Post, reason: str) -> None:
    notice = f"I could not open a thread, so the answer will come here. {reason}"
    if binding := bindings.find(tx, post.source):
        outbox.withdraw(tx, threads.opener_key(binding))
    if binding and binding.ended_at is None:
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
