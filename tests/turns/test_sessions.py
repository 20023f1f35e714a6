import pytest

from bot.core.errors import UserError, WrongUsage
from tests.harness import ALWAYS
from tests.turns.scripts import key_of

TWO_AGENTS = {"agents": {"list": [{"id": "main", "default": True}, {"id": "ops"}]}}


async def test_each_selector_means_its_session(remote):
    await remote.start(TWO_AGENTS)
    meant = {
        "--agent ops": "agent:ops:main",
        "--agent OPS --session-key incident-42": "agent:ops:incident-42",
        "--session-key incident-42": "agent:main:incident-42",
        "--session-key agent:ops:a:b": "agent:ops:a:b",
        "--session-key global": "global",
        "--session-key unknown": "unknown",
        "--agent ops --session-key global": "agent:ops:global",
        "--session-id nightly": "agent:main:explicit:nightly",
        "-t +1(555)555-0123": "agent:main:phone:direct:+15555550123",
        "--to @ada --channel telegram --agent ops": "agent:ops:telegram:direct:@ada",
    }
    assert {flags: key_of(await remote("Hi", *flags.split())) for flags in meant} == meant


async def test_a_selector_that_cannot_be_meant_is_wrong_usage(scene, remote):
    await remote.start(TWO_AGENTS)
    for flags, named in {
        "--agent main --session-key agent:ops:x": "belongs to the agent ops",
        "--agent nobody": "main, ops",
        "--session-key agent:nobody:x": "no agent 'nobody'",
        "--session-key agent:ops": "agent:<id>:<rest>",
        "--to #nowhere": "not found",
        f"--to channel:{scene.discord.dm(scene.discord.owner).id}": "user:<id>",
        "--agent main --model nothing/of-the-kind": "--model",
    }.items():
        with pytest.raises(WrongUsage, match=named):
            await remote("Hi", *flags.split())
    assert not scene.model.requests


async def test_a_session_id_from_one_answer_continues_that_conversation(scene, script):
    first = await script("Remember teal", "--session-key", "colours")
    second = await script("Which colour?", "--session-id", first["meta"]["agentMeta"]["sessionId"])
    assert key_of(second) == "agent:main:colours"
    assert "Remember teal" in scene.model.requests[-1].text


@pytest.mark.parametrize("scope", ["main", "per-peer", "per-channel-peer", "per-account-channel-peer"])
async def test_to_means_the_session_that_the_person_chats_in(scene, remote, scope):
    await remote.start({"session": {"dmScope": scope}})
    scene.discord.say_in_dm("Remember teal")
    await scene.discord.wait_for_post("OK.")
    await remote("Which colour?", "--to", f"user:{scene.discord.owner.id}", "--channel", "discord")
    assert "Remember teal" in scene.model.requests[-1].text


async def test_to_follows_bindings_unless_an_agent_is_named(scene, script):
    await script.start(TWO_AGENTS | {"bindings": [{"agentId": "ops", "match": {"channel": "discord"}}]})
    rest = f"discord:channel:{scene.discord.general.id}"
    assert key_of(await script("Hi", "--to", "#general")) == f"agent:ops:{rest}"
    assert key_of(await script("Hi", "--to", "#general", "--agent", "main")) == f"agent:main:{rest}"


async def test_an_outage_while_looking_up_to_is_a_failure_and_not_wrong_usage(scene, local):
    scene.discord.faults.refuse("GET /channels/*", 503, times=ALWAYS)
    with pytest.raises(UserError, match="could not be asked") as failure:
        await local("Hi", "--to", f"channel:{scene.discord.general.id}")
    assert failure.type is UserError
