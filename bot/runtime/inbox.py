"""Accepting what a person says. Once this has committed, an answer is certain to follow."""

from dataclasses import dataclass
from typing import NamedTuple

from bot.config.channels import policy_of
from bot.config.config import Config
from bot.core.channel import Content
from bot.core.exposure import Provenance
from bot.core.markdown import shorten
from bot.core.quoting import RUNTIME, Role, defuse, speaker_heading
from bot.core.routes import LOCAL_ASKER, Route, asker_on
from bot.core.zones import timestamp
from bot.runtime import queue_notices
from bot.sessions import exposure, mailbox, posts, queues
from bot.sessions.choices import models_of
from bot.sessions.resetting import renewed_if_stale
from bot.subagents import casting, lifecycle, spawning
from storage import bindings, mail, message_copies, runs, saved_files, sessions, tasks, trees
from storage.tables import MailKind, Origin, Recording, Session
from storage.transaction import Transaction

_IN_THREAD = f"{RUNTIME} This comes from a person in your thread, and your answer is posted there."
_MAIL_KINDS: dict[str, MailKind] = {
    "steer": "message",
    "followup": "followup",
    "collect": "collect",
    "interrupt": "collect",
}


@dataclass(frozen=True, slots=True)
class Approach:
    """A message, a command or a click from somebody who is heard."""

    id: str  # the channel's own id for it
    route: Route
    user_id: str
    user_name: str
    agent_id: str
    is_invited: bool = False  # to press one button, which is no reason to send answers there

    def origin(self, owner: str) -> Origin:
        asker = LOCAL_ASKER if self.route.is_local else asker_on(self.route.channel, self.user_id)
        return Origin(
            tree_id=f"{self.route.sender}:{self.id}", asker=asker, route=self.route.encode(), owner=owner
        )


@dataclass(frozen=True, slots=True)
class Said:
    text: str
    sent_at: float
    before: str = ""  # for the model, and already fenced: what it replies to, and recent talk
    after: str = ""  # likewise: its attachments
    images: tuple[str, ...] = ()
    thread_name: str = ""  # if set, the approach's route is a thread that is yet to be made from the message
    is_plain: bool = False  # it is for the model, even if it reads like a command
    provenance: Provenance = Provenance()  # noqa: RUF009 (it is immutable)
    quoted: tuple[str, ...] = ()  # the keys of the messages on the first fenced lines of `before`
    files: int = 0
    recordings: tuple[Recording, ...] = ()  # those of its files that are to be transcribed


class _Text(NamedTuple):
    whole: str
    layout: list[int]  # as `Mail.layout`


def stored_words(config: Config, said: Said) -> str:
    return config.redact.known(defuse(said.text))


def session_key(tx: Transaction, config: Config, approach: Approach) -> str:
    route = approach.route
    if route.can_be_bound and (binding := bindings.at(tx, route.place)):
        return binding.session_key
    return policy_of(config, route).session_key(approach.agent_id, approach.user_id)


def open_session(tx: Transaction, config: Config, approach: Approach, origin: Origin) -> Session:
    key = session_key(tx, config, approach)
    route = "" if approach.is_invited else origin.route
    if session := sessions.find(tx, key):
        sessions.change(tx, session, last_route=route or session.last_route)
        return session
    return sessions.create(tx, key, approach.agent_id, last_route=route)


def accept(tx: Transaction, config: Config, owner: str, approach: Approach, said: Said) -> None:
    origin, route = approach.origin(owner), approach.route
    if not trees.plant(tx, origin.tree_id):
        return
    if said.thread_name:
        posts.put(
            tx, origin, f"thread:{origin.tree_id}", route, Content("", thread_name=said.thread_name), "thread"
        )
    session = renewed_if_stale(tx, config, open_session(tx, config, approach, origin), route)
    if said.after:
        saved_files.keep_with(tx, origin.tree_id, session.id)
    if route.can_be_bound:
        bindings.touch(tx, route.place)
    try:
        queues.require_room(tx, config, session.key, origin.asker)
    except queues.QueueFull as full:
        posts.post(tx, config, origin, str(full), once=f"full:{full.first_key}:{origin.asker}:{route.place}")
        return
    sent = timestamp(said.sent_at, config.timezone)
    role: Role = (
        "bot" if said.provenance.is_from_bot else "owner" if config.is_owner(origin.asker) else "member"
    )
    heading = speaker_heading(approach.user_id, role) + defuse(
        f" {shorten(approach.user_name, 40)} ({sent}): "
    )
    opening = config.redact.known("\n".join(filter(None, (said.before, heading))))
    words, after = stored_words(config, said), said.after and config.redact.known(f"\n{said.after}")
    text = _Text(opening + words + after, [len(words) + len(after), len(after), said.files])
    message_copies.add_quotes(tx, origin.tree_id, said.quoted)
    mode = config.messages.queue.mode_on(route.channel)
    if session.depth:
        _tell_child(tx, config, session, origin, said, text, mode)
    else:
        if mode == "interrupt":
            _interrupt(tx, session, origin)
        _put(tx, session, origin, _MAIL_KINDS[mode], text, said)
    lifecycle.advance(tx, config, session)


def _interrupt(tx: Transaction, session: Session, origin: Origin) -> None:
    """A run that is passing a result on is left to finish, or the result would go untold."""
    run = runs.live(tx, session.key)
    if run and run.purpose == "turn" and not run.hands_over and mailbox.same_audience(session, run, origin):
        runs.stop(tx, run, "cancelled")


def _tell_child(
    tx: Transaction, config: Config, child: Session, origin: Origin, said: Said, text: _Text, mode: str
) -> None:
    """Joins the speaker's own task if the mode allows that, and is otherwise a task of its own."""
    own = [task for task in tasks.unfinished_of_child(tx, child.key) if task.asker == origin.asker]
    joinable = {"followup": [], "collect": [task for task in own if task.started_at is None]}.get(mode, own)
    if joined := next(iter(joinable), None):
        # Any message interrupts a coding agent, and stopping its run would end its process.
        if (
            mode == "interrupt"
            and not child.harness
            and (run := runs.live(tx, child.key))
            and run.task_id == joined.id
        ):
            _interrupt(tx, child, origin)
        _put(tx, child, origin, "message", text, said, joined.id)
        return
    task = tasks.create(
        tx,
        sessions.get(tx, child.root_key),
        child.key,
        origin,
        text=config.redact.known(said.text),
        label=child.label,
        name=tasks.of_child(tx, child.key)[-1].name,
        model=models_of(config, child)[0],
        source=casting.source_of(child),
        timeout_seconds=casting.default_timeout(config, child),
        card_id=spawning.open_card(tx, origin),
    )
    _put(tx, child, task, "task", text._replace(whole=f"{_IN_THREAD}\n{text.whole}"), said, task.id)


def _put(
    tx: Transaction,
    session: Session,
    origin: Origin,
    kind: MailKind,
    text: _Text,
    said: Said,
    task_id: str | None = None,
) -> None:
    mail.put(
        tx,
        session.key,
        origin,
        kind,
        text.whole,
        key=origin.tree_id,
        message_key=origin.tree_id,
        layout=text.layout,
        task_id=task_id,
        images=said.images,
        recordings=said.recordings,
        exposure=exposure.of_message(tx, session, said.text, said.provenance),
        notice_at=queue_notices.due_at(tx, origin),
    )
