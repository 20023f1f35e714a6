"""The tools for keeping work in hand, and how far they reach."""

import pytest

from tests.harness import call, say, spawn
from tests.harness.acting import ask, hold, statuses, subagent_defaults, use, use_all


def control(action, **arguments):
    return call("subagents", {"action": action, **arguments})


def send(key, message="More"):
    return call("sessions_send", {"sessionKey": key, "message": message})


async def test_subagents_lists_steers_and_kills(scene):
    finish = hold(scene, "Write")
    hold(scene, "Idle")
    await scene.bot.start()
    writer, _ = await use_all(scene, spawn("Write", taskName="writer"), spawn("Idle"))
    await scene.model.wait_for("Write")
    listing, steered, killed = await use_all(
        scene,
        control("list"),
        control("steer", target="writer", message="Rhyme"),
        control("kill", target="2"),
    )

    row = listing["tasks"][0]
    assert (row["index"], row["taskName"], row["status"], row["runId"]) == (
        1,
        "writer",
        "running",
        writer["runId"],
    )
    assert (steered, killed["labels"]) == (writer, ["Idle"])
    finish.set()
    await scene.bot.settle()
    assert await statuses(scene) == ["succeeded", "cancelled"]
    assert scene.model.requests_for("Write")[-1].text.count("Rhyme") == 1


async def test_an_incomplete_call_is_told_what_it_lacks(scene):
    await scene.bot.start()
    calls = control("kill"), control("steer", target="1"), control("pause"), call("sessions_yield")
    lacking = "give a target", "give a message", "'list', 'kill' or 'steer'", "nothing to wait for"
    for result, advice in zip(await use_all(scene, *calls), lacking, strict=True):
        assert advice in result["error"]


async def test_a_run_acts_with_the_rights_of_its_asker(scene):
    hold(scene, "Work")
    await scene.bot.start()
    key = (await use(scene, spawn("Work")))["childSessionKey"]
    *refused, listing, read = await use_all(
        scene,
        *(control("kill", target="1"), control("steer", target="1", message="Stop"), send(key)),
        *(control("list"), call("sessions_history", {"sessionKey": key})),
        by=scene.discord.member,
    )
    assert [result["status"] for result in refused] == ["forbidden"] * 3
    assert (listing["total"], read["sessionKey"]) == (1, key)
    assert await statuses(scene) in (["queued"], ["running"])


async def test_a_follow_up_goes_on_in_the_same_session_and_its_answer_comes_back(scene):
    scene.model.script("Count sheep", say("Three sheep"))
    scene.model.script("And goats", say("Two goats"))
    await scene.bot.start()
    first = await use(scene, spawn("Count sheep"))
    await scene.bot.settle()
    second = await use(scene, send(first["childSessionKey"], "And goats"))

    assert second["childSessionKey"] == first["childSessionKey"]
    assert "Three sheep" in (await scene.model.wait_for("And goats")).text
    assert (await scene.model.wait_for_input("Two goats")).results == ["Two goats"]


async def test_calls_written_for_openclaw_work(scene):
    await scene.bot.start()
    results = await use_all(
        scene,
        spawn("x", label="Probe"),
        control("list", recentMinutes=30),
        call("sessions_list", {"kinds": ["other"], "activeMinutes": 60, "messageLimit": 0}),
        call("sessions_send", {"label": "Probe", "message": "More", "timeoutSeconds": 0}),
        call("session_status", {"sessionKey": "current"}),
    )
    assert not [result for result in results if "error" in result]


@pytest.mark.parametrize(
    ("visibility", "reach"),
    [
        ("self", "own"),
        ("tree", "own child"),
        ("agent", "own child neighbour"),
        ("all", "own child neighbour scout"),
    ],
)
async def test_visibility_bounds_listing_reading_and_status(scene, visibility, reach):
    agents = [{"id": "main", "subagents": {"allowAgents": ["*"]}}, {"id": "scout"}]
    await scene.bot.start({"agents": {"list": agents}, "tools": {"sessions": {"visibility": visibility}}})
    elsewhere = scene.discord.add_text_channel("elsewhere")
    keys = {
        "own": f"agent:main:discord:channel:{scene.discord.general.id}",
        "child": (await use(scene, spawn("x")))["childSessionKey"],
        "neighbour": f"agent:main:discord:channel:{elsewhere.id}",
        "scout": (await use(scene, spawn("x", agentId="scout"), channel=elsewhere))["childSessionKey"],
        "missing": "agent:main:nothing",
    }
    await scene.bot.settle()

    expected = {keys[name] for name in reach.split()}
    assert {it["key"] for it in (await use(scene, call("sessions_list")))["sessions"]} == expected
    for tool in ("sessions_history", "session_status"):
        results = await use_all(scene, *(call(tool, {"sessionKey": key}) for key in keys.values()))
        assert {result["sessionKey"] for result in results if "error" not in result} == expected
        assert len({result["error"] for result in results if "error" in result}) == 1


async def test_an_orchestrator_sees_neither_its_requester_nor_its_sibling(scene):
    requester = f"agent:main:discord:channel:{scene.discord.general.id}"
    scene.model.script("Snoop", call("sessions_history", {"sessionKey": requester}), call("sessions_list"))
    await scene.bot.start(subagent_defaults(maxSpawnDepth=2))
    await use_all(scene, spawn("x"), spawn("Snoop"))

    assert "forbidden" in (await scene.model.wait_for("Snoop", 1)).latest
    assert '"count":1' in (await scene.model.wait_for("Snoop", 2)).latest


@pytest.mark.parametrize(
    ("visibility", "person", "status"),
    [("tree", "owner", "forbidden"), ("all", "member", "forbidden"), ("all", "owner", "accepted")],
)
async def test_writing_to_another_conversation_takes_visibility_and_an_owner(
    scene, visibility, person, status
):
    scene.model.script("Pass it on", say("Passed."))
    await scene.bot.start({"tools": {"sessions": {"visibility": visibility}}})
    elsewhere = scene.discord.add_text_channel("elsewhere")
    await ask(scene, say("Hello."), channel=elsewhere)
    await scene.bot.settle()
    key = f"agent:main:discord:channel:{elsewhere.id}"
    result = await use(scene, send(key, "Pass it on"), by=getattr(scene.discord, person))
    await scene.bot.settle()

    assert result["status"] == status
    assert [post.channel for post in scene.discord.posts("Passed.")] == [elsewhere] * (status == "accepted")


async def test_no_run_with_an_owners_notes_is_started_in_somebody_elses_dm(scene):
    discord, results = scene.discord, []
    scene.bot.workspace.mkdir(parents=True, exist_ok=True)
    (scene.bot.workspace / "MEMORY.md").write_text("Plans a surprise")
    await scene.bot.start({"tools": {"sessions": {"visibility": "all"}}})
    for person in (discord.member, discord.owner):
        await ask(scene, say("Hello."), channel=discord.dm(person))
        await scene.bot.settle()
        results.append(await use(scene, send(f"agent:main:discord:direct:{person.id}")))
        await scene.bot.settle()
        told = [it for it in scene.model.requests if "Plans a surprise" in it.system]
        assert bool(told) == (person is discord.owner)

    assert [result["status"] for result in results] == ["forbidden", "accepted"]


async def test_session_status_gives_model_usage_and_cost(scene):
    await scene.bot.start()
    status = await ask(scene, call("session_status", usage=(90_000, 10_000)), say("Fine."))
    for part in ('"model":"scripted/main"', '"inputTokens":90000', '"outputTokens":10000', '"cost":"$0.10"'):
        assert part in status.latest
