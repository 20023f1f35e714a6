"""Limits as people and models meet them."""

import asyncio

import pytest

from bot.agent import skills
from bot.commands import typed
from bot.commands.catalogue import COMMANDS
from bot.config.loading import config_from
from bot.core.errors import UserError
from bot.core.routes import Route
from bot.core.sizes import DEEPEST_ARGUMENTS, nests_too_deeply
from bot.models import bounds
from bot.sessions import queues
from tests.harness import call, say, together
from tests.harness.acting import ask, slash


async def test_waiting_messages_are_limited_for_a_session_and_for_a_person_everywhere(scene, monkeypatch):
    monkeypatch.setattr(queues, "MOST_WAITING", 3)
    discord, gate = scene.discord, asyncio.Event()
    scene.model.script("Hold on", say("Back.", gate=gate))
    await scene.bot.start({"messages": {"queue": {"cap": 2}}})
    discord.mention("Hold on", by=discord.owner)
    discord.say_in_dm("Hold on", by=discord.owner)
    await scene.model.changes.until(lambda: len(scene.model.requests) == 2, "both runs")

    async def says(send, text, by):
        send(text, by=by)
        await slash(scene, "help")  # events are handled in order

    await says(discord.mention, "Taken 1", discord.owner)
    await says(discord.mention, "Taken 2", discord.owner)
    await says(discord.mention, "Refused 1", discord.owner)
    await discord.wait_for_post("Too many of your messages are waiting")
    assert "Too many" in await slash(scene, "steer", message="Refused 2")
    await says(discord.mention, "Taken 3", discord.member)
    await says(discord.mention, "Refused 3", discord.member)
    await discord.wait_for_post("Too many messages are waiting")
    await says(discord.say_in_dm, "Taken 4", discord.owner)
    await says(discord.say_in_dm, "Refused 4", discord.owner)
    await discord.wait_for_post("here and elsewhere")

    gate.set()
    for number in range(1, 5):
        await scene.model.wait_for_input(f"Taken {number}")
    await scene.bot.settle()
    assert "Refused" not in str([request.body for request in scene.model.requests])


async def test_a_reply_past_a_limit_is_not_asked_for_again_and_deep_arguments_are_not_repeated(
    scene, monkeypatch
):
    monkeypatch.setattr(bounds, "LONGEST_REPLY", 5000)
    monkeypatch.setattr(bounds, "MOST_CALLS", 2)
    await scene.bot.start()

    for step, told in (
        (say("x" * 5001, chunks=9), "5,000 characters of text"),
        (call("read", {"path": "x" * 5000}, chunks=9), "5,000 characters of tool arguments"),
        (together(*[call("read")] * 3), "2 tool calls"),
    ):
        request = await ask(scene, step)
        await scene.discord.wait_for_post(f"went past the limit of {told}")
        assert len(scene.model.requests_for(request.cue)) == 1

    request = await ask(scene, call("read", '{"path":' + "[" * 1000 + "]" * 1000 + "}"), say("NO_REPLY"))
    assert "limit of 100 levels" in request.tool_results[-1]
    assert "[[[" not in str(request.body)

    monkeypatch.setattr(bounds, "LONGEST_STREAM_SECONDS", 0)
    await ask(scene, say("Late"))
    await scene.discord.wait_for_post("hours for one reply")


def test_only_brackets_outside_strings_count_as_nesting():
    assert not nests_too_deeply("[" * DEEPEST_ARGUMENTS + '"\\"[[[", ' + "]" * DEEPEST_ARGUMENTS + "[]" * 200)
    assert nests_too_deeply('{"a":' * (DEEPEST_ARGUMENTS + 1))


def test_a_typed_command_is_limited():
    with pytest.raises(UserError, match="at most 200,000 characters"):
        typed.parse(COMMANDS, "/steer " + "x" * typed.LONGEST_COMMAND)


def test_skills_past_the_limit_are_left_out_with_a_warning(tmp_path, monkeypatch, logged):
    monkeypatch.setattr(skills, "MOST_SKILLS", 2)
    config = config_from({}, state_dir=tmp_path, environ={"OPENAI_API_KEY": "unused"})
    for name in "abc":
        (folder := config.default_agent.workspace / "skills" / name).mkdir(parents=True)
        (folder / "SKILL.md").write_text("Does it.")

    found = skills.skills_for(config, config.default_agent, Route.to_terminal("key"))

    assert [skill.name for skill in found] == ["a", "b"]
    assert "only the first 2 are read" in str(logged)
