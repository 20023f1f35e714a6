"""Providers cache a request from its start, so these look at the bytes that each adapter sends."""

import asyncio
import json
import re
from dataclasses import replace
from itertools import pairwise

import pytest

from storage import mail
from tests.harness import call, say, spawn, together
from tests.harness.acting import ask, hold
from tests.harness.launching import add_launch, launch
from tests.harness.model.dialects import APIS, speaking
from tests.subagents.repositories import needs_git, repository

BREAKPOINT = b',"cache_control":{"type":"ephemeral"}'
ANTHROPIC = "anthropic-messages"


@pytest.fixture(params=APIS)
def api(request):
    return request.param


async def start(scene, api, **settings):
    """As the provider `openai`, which is sent a cache key and breakpoints."""
    scripted = scene.bot.config["models"]["providers"].pop("scripted")
    provider = scripted | speaking(api, scene.model)["models"]["providers"]["scripted"]
    agents = {"defaults": {"model": "openai/gpt-5.6"}}
    await scene.bot.start({"models": {"providers": {"openai": provider}}, "agents": agents, **settings})


def halves(request):
    """The bytes up to the end of the history, and all the rest: tools, limits and the cache key."""
    _model, _history, following, *_ = json.loads(request.raw)
    history, _, rest = request.raw.replace(BREAKPOINT, b"").rpartition(f'],"{following}":'.encode())
    assert history
    return history, rest


def assert_each_extends_the_last(requests):
    assert len(requests) > 1
    for (history, rest), (longer, later_rest) in pairwise(map(halves, requests)):
        assert longer[: len(history) + 1] == history + b","
        assert later_rest == rest


def cached_by_anthropic(request):
    """What is written at each breakpoint, in the order in which the provider reads a request."""
    body = json.loads(request.raw)
    blocks = [*body["tools"], *body["system"], *(it for each in body["messages"] for it in each["content"])]
    marked = [end for end, block in enumerate(blocks, start=1) if block.pop("cache_control", None)]
    assert len(marked) <= 4
    return [json.dumps(blocks[:end]) for end in marked]


def thinking(step):
    return replace(step, reasoning="Let me see.")


async def test_each_request_of_a_session_extends_the_one_before(scene, api):
    discord, model = scene.discord, scene.model
    add_launch(scene)
    finish = hold(scene, "Dig")
    await start(scene, api, tools={"deny": ["cron", "browser"]})  # so that a member has an owner's tools

    await ask(scene, thinking(call("memory", {"add": "Likes tea"})), spawn("Dig"), thinking(say("Started.")))
    await discord.wait_for_post("Started.")
    await scene.bot.skip(3600)
    await ask(scene, together(call("subagents"), call("no_such_tool", "{")), say("Busy."), by=discord.member)
    await discord.wait_for_post("Busy.")
    finish.set()
    await discord.wait_for_post("OK.")

    await ask(scene, thinking(call("subagents", gate=(steered := asyncio.Event()))))
    model.script("Launch instead", thinking(launch("a rocket")), say("Launched."))
    discord.mention("Launch instead")
    await scene.bot.until(lambda tx: mail.unread(tx, f"agent:main:discord:channel:{discord.general.id}"))
    steered.set()
    question = await discord.until(lambda: [it for it in discord.posts("a rocket") if it.buttons])
    await scene.bot.stop()
    await scene.bot.start()
    await discord.click(question[0], "Allow")
    await discord.wait_for_post("Launched.")

    requests = [it for it in model.requests if it.cue != "Dig"]
    assert len(requests) == 9
    assert "[Active Subagents]" in requests[3].text
    assert_each_extends_the_last(requests)
    assert requests[-1].raw.count(b"Let me see.") == 4
    if api == ANTHROPIC:
        for before, after in pairwise(map(cached_by_anthropic, requests)):
            assert before[-1] in after


async def test_people_with_different_tools_each_extend_their_own_last_request(scene):
    await start(scene, ANTHROPIC)
    for person in [scene.discord.owner, scene.discord.member] * 3:
        await ask(scene, thinking(say("NO_REPLY")), by=person)
        await scene.bot.settle()

    owners, members = scene.model.requests[::2], scene.model.requests[1::2]
    assert owners[0].tools != members[0].tools
    assert_each_extends_the_last(owners)
    assert_each_extends_the_last(members)


@needs_git
async def test_siblings_differ_only_in_their_tasks_even_as_forks_in_worktrees(scene, api):
    repository(scene.bot.workspace, {"notes.txt": "one"})
    await start(scene, api)
    for task in "ABC":
        scene.model.script(f"Task {task}", say("ANNOUNCE_SKIP"))
    forks = [spawn(f"Task {task}", context="fork", worktree=task == "B") for task in "AB"]
    await ask(scene, thinking(call("read", {"path": "notes.txt"})), together(*forks, spawn("Task C")))
    plain, moved, isolated = [await scene.model.wait_for(f"Task {task}") for task in "ABC"]
    await scene.bot.settle()

    def before_task(request):
        return request.raw.partition(b"[Subagent Task]")[0]

    assert before_task(plain) == before_task(moved)
    assert halves(plain)[1] == halves(moved)[1] == halves(isolated)[1]
    assert plain.system == moved.system == isolated.system
    assert re.search(r"Your working folder: /\S+/worktrees/", moved.latest)
    if api == ANTHROPIC:
        *shared, _own = cached_by_anthropic(plain)
        assert cached_by_anthropic(moved)[:-1] == shared
        assert "tool_result" in shared[-1]
        assert cached_by_anthropic(isolated)[:2] == shared[:2]
    else:
        assert plain.body["prompt_cache_key"]
        assert (b'Task]\\n","prompt_cache_breakpoint"' in plain.raw) == (api == "openai-responses")


async def test_conversations_in_different_folders_share_tools_and_workspace_files(scene):
    await start(scene, ANTHROPIC)
    here = await ask(scene, say("Hi"), by=scene.discord.member)
    there = await ask(scene, say("Hi"), channel=scene.discord.dm(scene.discord.member))
    assert here.system != there.system
    assert cached_by_anthropic(here)[:2] == cached_by_anthropic(there)[:2]
