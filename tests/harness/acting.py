"""Shorthands for tests of what models and people call."""

import asyncio
import json
from uuid import uuid4

from tests.harness.model.steps import say, together


def subagent_defaults(**settings):
    return {"agents": {"defaults": {"subagents": settings}}}


def hold(scene, task, result="Finished"):
    """Make a child work on `task` until the returned gate is set."""
    scene.model.script(task, say(result, gate=(gate := asyncio.Event())))
    return gate


async def ask(scene, *steps, channel=None, by=None):
    """Have the agent answer a fresh message with these steps, and return its request for the last."""
    cue, channel = f"Request {uuid4().hex[:8]}", channel or scene.discord.general
    scene.model.script(cue, *steps, relays=False)
    scene.discord.mention(cue, channel, by=by)
    return await scene.model.wait_for(cue, len(steps) - 1)


async def use_all(scene, *calls, **where):
    """Have the agent make these calls in one step, and return their results."""
    request = await ask(scene, together(*calls), say("NO_REPLY"), **where)
    return [json.loads(result) for result in request.tool_results]


async def use(scene, one_call, **where):
    return (await use_all(scene, one_call, **where))[0]


async def slash(scene, command, channel=None, /, **options):
    """The text of a slash command's answer."""
    return (await (await scene.discord.slash(command, channel, **options)).reply()).text


async def statuses(scene):
    return [task.status for task in await scene.bot.tasks()]
