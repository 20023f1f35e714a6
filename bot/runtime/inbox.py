"""Accepting what a person says. Once this has committed, an answer is certain to follow."""

import time
from dataclasses import dataclass

from bot.config.config import Config
from bot.core import keys
from bot.core.markdown import shorten
from bot.core.quoting import defuse
from bot.core.routes import Route, asker_on
from bot.sessions import posts
from bot.subagents import lifecycle
from storage import mail, sessions, trees
from storage.tables import Origin, Session
from storage.transaction import Transaction

MOST_QUEUED_MESSAGES = 100


@dataclass(frozen=True, slots=True)
class Approach:
    """A message, a command or a click from somebody who is heard."""

    id: str  # the channel's own id for it
    route: Route
    user_id: str
    user_name: str

    def origin(self, owner: str) -> Origin:
        route = self.route
        tree_id = f"{route.channel}:{route.account}:{self.id}"
        return Origin(
            tree_id=tree_id, asker=asker_on(route.channel, self.user_id), route=route.encode(), owner=owner
        )

    def session_key(self, config: Config) -> str:
        return keys.conversation_key(
            config.default_agent.id, self.route, self.user_id, config.session.dm_scope
        )


def open_session(tx: Transaction, config: Config, approach: Approach, origin: Origin) -> Session:
    key = approach.session_key(config)
    if session := sessions.find(tx, key):
        sessions.change(tx, session, last_route=origin.route)
        return session
    return sessions.create(tx, key, config.default_agent.id, last_route=origin.route)


def accept(tx: Transaction, config: Config, owner: str, approach: Approach, text: str) -> None:
    origin = approach.origin(owner)
    if not trees.plant(tx, origin.tree_id):
        return
    session = open_session(tx, config, approach, origin)
    waiting = [it for it in mail.unread(tx, session.key) if it.kind == "message" and it.asker == origin.asker]
    if len(waiting) >= MOST_QUEUED_MESSAGES:
        refusal = f"{len(waiting)} of your messages are waiting. I take no more until I have read them."
        posts.post(tx, config, origin, refusal, once=f"full:{waiting[0].key}")
        return
    sent = time.strftime("%a %Y-%m-%d %H:%M UTC", time.gmtime(tx.now))
    message = defuse(config.redact.known(f"{shorten(approach.user_name, 40)} ({sent}): {text}"))
    mail.put(tx, session.key, origin, "message", message, key=origin.tree_id)
    lifecycle.advance(tx, config, session)
