"""Putting text into the outbox, in the transaction that caused it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from uuid import uuid4

import orjson
from pydantic import TypeAdapter

from bot.config.channels import policy_of
from bot.config.config import Config
from bot.core.channel import Button, Content, File
from bot.core.routes import LOCAL_ASKER, SCRIPT, Route, decode_route, user_id_of
from bot.core.splitting import split_message
from storage import bindings, outbox, tasks, trees, turns
from storage.tables import Origin, Post, PostKind
from storage.transaction import Transaction

MOST_MESSAGES = 5
MOST_FILES = 10
LONG_WORK_SECONDS = 60

_LEAD = 500


@dataclass(frozen=True, slots=True)
class Speech:
    """A whole reply, from which its messages can be made again."""

    text: str
    files: tuple[File, ...] = ()
    ping: str = ""
    answers: tuple[str, ...] = ()  # the tasks whose results it is about
    reply_to: str = ""
    buttons: tuple[Button, ...] = ()


def post(
    tx: Transaction,
    config: Config,
    origin: Origin,
    text: str,
    *,
    route: Route | None = None,
    kind: PostKind = "message",
    source: str = "",
    once: str = "",
    buttons: Sequence[Button] = (),
    files: Sequence[File] = (),
    draft: str | None = None,
    ends_work: bool = False,
    spoken: bool = False,
    answers: Sequence[str] = (),
) -> None:
    """Posts at the origin's route, or at `route`.

    Of all posts with the same `once`, only the first is made. `draft` is the key of a post whose message
    this one takes over. `ends_work` pings an asker who has waited long, or who set a reminder.
    What is `spoken` is an agent's own words, which plugins get to see before they are sent.
    """
    if once and outbox.find(tx, f"{once}:0"):
        return
    key, route = once or uuid4().hex, route or decode_route(origin.route)
    if route.channel == SCRIPT:
        turn = turns.find(tx, route.target)  # its sub-agents can outlast its record
        if turn and turn.ended_at is None:
            content = Content(config.redact(text), files=tuple(files))
            outbox.keep(tx, _row(origin, f"{key}:0", route, content, kind, source or turn.id))
        if not (turn and turn.outcome == "ok" and turn.delivery_route):
            return
        # The script has gone, so what its sub-agents still bring goes where its answer went.
        route = decode_route(turn.delivery_route)
    ping = ""
    if ends_work and origin.asker != LOCAL_ASKER and (ping_key := _ping_due(tx, origin, route, source)):
        key, ping = once or ping_key, user_id_of(origin.asker)
    reply_to = replied_to(config, origin, route) if spoken else ""
    speech = Speech(config.redact(text), tuple(files), ping, tuple(answers), reply_to, tuple(buttons))
    parts = _parts(config, route, speech)
    taken_over = outbox.open_draft(tx, draft)
    # An edit notifies nobody.
    if taken_over and (ping or parts[0].files or taken_over.place != route.place):
        taken_over = None
        outbox.withdraw(tx, draft)
    rows = [_row(origin, f"{key}:{number}", route, part, kind, source) for number, part in enumerate(parts)]
    if taken_over:
        rows[0] = rows[0]._replace(key=outbox.final_key(taken_over.key), replaces=taken_over.key)
    for row in _as_reply(rows, speech) if spoken and not route.is_local else rows:
        outbox.put(tx, row)
    if route.can_be_bound:
        bindings.touch(tx, route.place)


def put(
    tx: Transaction,
    origin: Origin,
    key: str,
    route: Route,
    content: Content,
    kind: PostKind,
    source: str = "",
    replaces: str | None = None,
) -> None:
    """For content that is known to fit into one message."""
    outbox.put(tx, _row(origin, key, route, content, kind, source)._replace(replaces=replaces))


def put_revised(tx: Transaction, config: Config, first: Post, route: Route, speech: Speech) -> None:
    """Posts what the plugins have made of the reply that began with `first`."""
    if speech.text.strip() or speech.files:
        for number, part in enumerate(_parts(config, route, speech)):
            put(tx, origin_of(first), f"{first.key}~{number}", route, part, first.kind, first.source)


def substitute_for(content: Content, reason: str) -> Content:
    """Returns a notice to show instead of refused text. The files, the buttons and the ping stay."""
    mention = f"<@{content.ping}>\n" if content.ping else ""
    return replace(
        content, text=f"{mention}-# ⚠️ I could not post a message here. {reason}", is_substitute=True
    )


def replied_to(config: Config, origin: Origin, route: Route) -> str:
    if policy_of(config, route).reply_mode not in ("first", "all"):
        return ""
    return message_id_in(origin, route)


def message_id_in(origin: Origin, route: Route) -> str:
    """Returns the id of the message that began the work, if one did. Its tree is named for it."""
    message_id = origin.tree_id.removeprefix(f"{route.sender}:")
    return message_id if message_id.isdecimal() else ""


def origin_of(stored: Post) -> Origin:
    return Origin(tree_id="", asker=stored.asker, route=stored.route, owner=stored.owner)


def speech_of(first: Post) -> Speech:
    return _speech_codec().validate_json(first.speech or "")


def encode(content: Content) -> str:
    return _codec().dump_json(content, exclude_defaults=True).decode()


def content_of(stored: Post) -> Content:
    """Returns what a post shows, which is nothing if it only deletes a draft."""
    return _codec().validate_json(stored.content) if stored.content else Content("")


def split(config: Config, route: Route, text: str) -> list[str]:
    return policy_of(config, route).split(text)


def _row(
    origin: Origin, key: str, route: Route, content: Content, kind: PostKind, source: str
) -> outbox.NewPost:
    stored = encode(content)
    return outbox.NewPost(key, source, origin.owner, origin.asker, route.encode(), route.place, kind, stored)


def _as_reply(rows: Sequence[outbox.NewPost], speech: Speech) -> list[outbox.NewPost]:
    first, *others = (row._replace(reply=rows[0].key) for row in rows)
    return [first._replace(speech=orjson.dumps(speech, default=list).decode()), *others]


def _parts(config: Config, route: Route, speech: Speech) -> list[Content]:
    text, ping, files = speech.text, speech.ping, list(speech.files)
    # On a line of its own, since a heading or a code block must start its line.
    mention = f"<@{ping}>\n" if ping else ""
    texts = split(config, route, mention + text)
    if len(texts) > MOST_MESSAGES:
        texts = [split_message(texts[0], limit=_LEAD)[0] + "\n-# The whole reply is in the file."]
        files.insert(0, File("reply.md", text=text))
    parts = [Content(part) for part in texts] or [Content("")]
    first, *more = [tuple(files[at : at + MOST_FILES]) for at in range(0, len(files), MOST_FILES)] or [()]
    parts[-1] = replace(parts[-1], files=first)
    parts[0] = replace(parts[0], ping=ping, reply_to=speech.reply_to)
    if speech.reply_to and policy_of(config, route).reply_mode == "all":
        parts = [replace(part, reply_to=speech.reply_to) for part in parts]
    parts += [Content("", files=batch) for batch in more]
    return [*parts[:-1], replace(parts[-1], buttons=speech.buttons)]


def _ping_due(tx: Transaction, origin: Origin, route: Route, source: str) -> str:
    """If the asker is to be pinged now, the key that keeps this work from pinging them again."""
    tree = trees.get(tx, origin.tree_id)
    key = f"ping:{tree.id}:{tree.continued}"
    is_wanted = tree.job_pings if tree.job_id else tx.now - tree.created_at > LONG_WORK_SECONDS
    if route.is_direct or not is_wanted or outbox.find(tx, f"{key}:0"):
        return ""
    if any(task.id != source for task in tasks.unfinished_in_tree(tx, origin.tree_id)):
        return ""
    return key


@cache
def _codec() -> TypeAdapter[Content]:
    return TypeAdapter(Content)


@cache
def _speech_codec() -> TypeAdapter[Speech]:
    return TypeAdapter(Speech)
