"""Tells people whose messages wait to be read. The notice is deleted when the message has been read."""

from bot.agent.history import open_calls
from bot.config.channels import policy_class
from bot.config.config import Config
from bot.core.channel import Content
from bot.core.routes import Route, decode_route
from bot.sessions import history, posts
from storage import approvals, lanes, mail, runs, sessions, tasks
from storage.tables import Mail, Origin
from storage.transaction import Transaction

NOTICE_AFTER_SECONDS = 5


def due_at(tx: Transaction, origin: Origin) -> float | None:
    """Returns when the sender of a new message is to be told. A terminal shows what goes on by itself."""
    return tx.now + NOTICE_AFTER_SECONDS if policy_class(decode_route(origin.route)).can_edit else None


def tell_due(tx: Transaction, config: Config, owner: str) -> None:
    """Posts one notice for each person and place, however many of their messages wait."""
    told: dict[str, set[tuple[str, Route]]] = {}  # by session
    for letter in mail.notices_due(tx, owner):
        if (key := letter.session_key) not in told:
            told[key] = {(it.asker, decode_route(it.route)) for it in mail.unread(tx, key) if it.notice}
        if (letter.asker, decode_route(letter.route)) in told[key]:
            mail.set_notice(tx, letter)
        elif reason := _reason(tx, config, letter):
            route, post_key = decode_route(letter.route), f"queued:{letter.key}"
            text = f"-# Your message is waiting, because {reason}."
            content = Content(text, reply_to=posts.message_id_in(letter, route))
            posts.put(tx, letter, post_key, route, content, "passing")
            mail.set_notice(tx, letter, post=post_key)
            told[key].add((letter.asker, decode_route(letter.route)))
        else:
            mail.set_notice(tx, letter, due_at=tx.now + NOTICE_AFTER_SECONDS)


def _reason(tx: Transaction, config: Config, letter: Mail) -> str:
    """Returns why the message waits, or nothing if its sender can see that, or it is about to be read."""
    if letter.recordings:
        return "its audio is being transcribed"
    session = sessions.get(tx, letter.session_key)
    if not (run := runs.live(tx, session.key)):
        task = tasks.in_hand(tx, session.key)
        return "an earlier task comes first" if task and task.id != letter.task_id else ""
    if runs.wait_reason(tx, session.key):  # `waiting` tells them
        return ""
    if approvals.open_in(tx, session.key):
        return "an earlier request needs an approval"
    if run.state == "queued":
        defaults = config.agents.defaults
        slots = defaults.subagents.max_concurrent if session.depth else defaults.max_concurrent
        # After a restart, all runs are queued until the dispatcher has begun.
        has_room = lanes.free_slots(tx, run.owner, run.lane, slots)
        is_held = not has_room or lanes.is_at_limit(tx, run.lane, run.asker)
        return "I am busy in other conversations" if is_held else ""
    if run.steps and open_calls(history.newest_first(tx, session.id)):
        return "a tool is still running for an earlier request"
    return "I am answering someone else first" if run.asker != letter.asker else ""
