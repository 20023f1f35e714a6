"""Shows the agent's words to the plugins' hooks, and stores what they decide before anything is sent."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

import orjson
from loguru import logger

from bot.config.config import Config
from bot.core.channel import Button, Channel
from bot.core.routes import Route, decode_route
from bot.plugins import Cancel, Completion, Outgoing, hooks
from bot.runtime.services import Services
from bot.sessions import posts
from bot.sessions.posts import Speech
from storage import outbox, tasks
from storage.tables import Post
from storage.transaction import Transaction

Decision = tuple[Route, Speech] | Cancel | hooks.HookFailed


async def review(services: Services, channel: Channel, first: Post) -> Post | None:
    """`first` is a reply's first part. Returns it as it now is, if it is still to be sent."""
    speech = posts.speech_of(first)
    decision: Decision
    try:
        route = await _place_for(services, channel, first, speech)
        outgoing = Outgoing(speech.text, *route.address, tuple(file.name for file in speech.files))
        said = await hooks.message_sending(services.plugins, outgoing)
        if isinstance(said, Cancel):
            decision = _storable(services.config, said)
        else:
            decision = route, replace(speech, text=await asyncio.to_thread(services.config.redact, said))
    except hooks.HookFailed as failure:
        decision = failure
    return await services.store.write(_carry_out, services.config, first, decision)


async def _place_for(services: Services, channel: Channel, first: Post, speech: Speech) -> Route:
    here = decode_route(first.route)
    completions = await services.store.read(_completions, speech.answers, here) if speech.answers else []
    if not (target := await hooks.delivery_target(services.plugins, completions)):
        return here
    there = channel.locate(target)
    if there and (_is_public(services, here, there) or there.place in (here.place, _askers_dm(first, here))):
        return there
    logger.warning("An answer stays at {}: a plugin named {!r}, where it may not go.", here.place, target)
    return here


def _is_public(services: Services, here: Route, there: Route) -> bool:
    """Whether what is said here is open to all of a server, and stays out of any other."""
    return services.config.places.is_public(here) and there.guild in (here.guild, "")


def _storable(config: Config, cancel: Cancel) -> Cancel:
    """As plain JSON without secrets. What JSON cannot hold is left out, and the reply stays cancelled."""
    try:
        written = orjson.dumps([cancel.reason, cancel.metadata], default=str).decode()
        return Cancel(*orjson.loads(config.redact.known(written)))
    except (orjson.JSONEncodeError, orjson.JSONDecodeError):
        return Cancel()


def _askers_dm(post: Post, here: Route) -> str:
    return Route.to_person(post.asker, here.account).place


def _completions(tx: Transaction, task_ids: Sequence[str], route: Route) -> list[Completion]:
    found = filter(None, (tasks.find(tx, task_id) for task_id in task_ids))
    return [Completion(it.id, it.label, it.child_key, it.requester_key, *route.address) for it in found]


def _carry_out(tx: Transaction, config: Config, first: Post, decision: Decision) -> Post | None:
    waiting = sorted(outbox.unsent_in(tx, first.place), key=lambda post: post.id)
    parts = [post for post in waiting if post.reply == first.reply]
    if not parts:  # given up or erased meanwhile
        return None
    if isinstance(decision, hooks.HookFailed):
        _hold_back(tx, config, parts, str(decision))
    elif isinstance(decision, Cancel):
        outbox.supersede(tx, parts)
        effect = {"cancelReason": decision.reason, "metadata": decision.metadata}
        outbox.note_verdict(tx, first, {"reason": "cancelled_by_message_sending_hook", "hookEffect": effect})
    elif decision == (decode_route(first.route), posts.speech_of(first)):
        outbox.release(tx, first)
    else:
        outbox.supersede(tx, parts)
        posts.put_revised(tx, config, first, *decision)
        outbox.move_to_back(tx, [it for it in waiting if it.reply != first.reply and it.owner == first.owner])
    stored = tx.get(Post, first.id)
    return stored if stored.settled_at is None else None


def _hold_back(tx: Transaction, config: Config, parts: Sequence[Post], reason: str) -> None:
    first = parts[0]
    for part in parts:
        outbox.give_up(tx, part, reason)
    outbox.note_verdict(tx, first, {"stage": "message_sending_hook"})
    if first.kind != "script":  # a script finds it in its report
        retry = Button("Retry", "resend", str(first.id))
        posts.post(tx, config, posts.origin_of(first), reason, kind="passing", buttons=[retry])
