"""Shorthands for tests of bound threads."""

from storage import bindings, sessions
from tests.harness.acting import slash

OPENING, CLOSING = "with no mention needed", "no longer go to"
TASK = "Find flights"


async def start_bound(scene, channel=None, *, label="flights", by=None):
    """Spawns a child into a new thread, and returns that thread once its opening note is there."""
    await slash(scene, "subagents spawn", channel, task=TASK, label=label, thread=True, by=by)
    return (await scene.discord.wait_for_post(f"**{label}**, {OPENING}")).channel


async def bound(scene, channel=None, **details):
    """The same, once the child has finished."""
    thread = await start_bound(scene, channel, **details)
    await scene.bot.settle()
    return thread


async def finished(scene, channel=None, *, label="flights", by=None):
    """Returns the task of a child that has ended, and has no thread."""
    await slash(scene, "subagents spawn", channel, task=TASK, label=label, by=by)
    await scene.bot.settle()
    return (await scene.bot.tasks())[-1]


async def reaches_child(scene, place, by=None):
    """Whether a plain message there is read by a sub-agent."""
    scene.discord.say(text := f"Probe {len(scene.discord.messages)}.", place, by=by)
    await scene.drain()
    return any(text in it.latest and "[Subagent Task]" in it.text for it in scene.model.requests)


async def accepted(scene):
    """Waits until all that was said so far is in the store, while runs go on."""
    await slash(scene, "status")


async def is_archived(scene, task):
    return (await scene.bot.services.store.read(sessions.get, task.child_key)).archived_at is not None


async def until_unbound(scene):
    await scene.bot.until(lambda tx: not bindings.all_open(tx), "the binding to end")


def places_of(scene, text):
    return [post.channel for post in scene.discord.posts(text)]


def settings(**values):
    return {"session": {"threadBindings": values}}
