"""The ways of naming a task."""

import re

import pytest

from storage import sessions
from tests.harness import call, spawn
from tests.harness.acting import hold, slash, statuses, subagent_defaults, use, use_all

LONG = "Compare the prices of all the flights from Oslo to Lima in the first week of May"


@pytest.fixture
async def tasks(scene):
    hold(scene, "Work")
    await scene.bot.start()
    await use_all(
        scene,
        spawn("Work", taskName="review", label="All the docs"),
        spawn("Work", taskName="review_code", label="Code"),
        spawn("Work", label="9 lives"),
        spawn("Work", label=LONG),
    )
    return await scene.bot.tasks()


async def found(scene, target, channel=None):
    """The number of the task, else the refusal."""
    answer = await slash(scene, "subagents info", channel, target=target)
    return int(number[1]) if (number := re.match(r"\S+ `#(\d+)`", answer)) else answer


async def test_every_form_of_target_finds_its_task(scene, tasks):
    second = tasks[1]
    session_id = (await scene.bot.services.store.read(sessions.get, second.child_key)).id
    forms = {
        1: ["review", "all the DOCS", "all t"],
        2: ["2", "#2", "Code", "cod", "review_", second.id, second.id[:13], f"`{second.id}`"],
        3: ["9 lives", "9 l"],
        4: ["last", "LAST", LONG],
    }
    forms[2] += [second.child_key, session_id]
    for number, targets in forms.items():
        assert [await found(scene, target) for target in targets] == [number] * len(targets)


async def test_a_doubtful_target_gets_the_candidates_and_changes_nothing(scene, tasks):
    ambiguous, unknown, mistyped, everyone = await use_all(
        scene,
        *(call("subagents", {"action": "kill", "target": target}) for target in ("rev", "nothing", "9")),
        call("subagents", {"action": "steer", "target": "all", "message": "Faster"}),
    )
    assert re.findall(r"#\d", ambiguous["error"]) == ["#1", "#2"]
    for refusal in (unknown, mistyped, everyone):
        assert re.findall(r"#\d", refusal["error"]) == ["#1", "#2", "#3", "#4"]
    assert "cancelled" not in await statuses(scene)


async def test_a_number_keeps_its_meaning_when_the_list_changes(scene, tasks):
    await slash(scene, "subagents list")
    await slash(scene, "subagents kill", target="1")
    await use(scene, spawn("Work"))
    assert tasks[1].id in await slash(scene, "subagents info", target="2")


async def test_another_conversation_finds_none_of_them(scene, tasks):
    elsewhere = scene.discord.add_text_channel("elsewhere")
    for target in ("1", "last", "review", tasks[0].id, tasks[0].child_key):
        assert "No sub-agent" in await found(scene, target, elsewhere)


async def test_after_half_an_hour_a_task_is_found_only_exactly(scene):
    await scene.bot.start(subagent_defaults(archiveAfterMinutes=0))
    spawned = await use(scene, spawn("x", label="Old"))
    await scene.bot.settle()
    await scene.bot.skip(29 * 60)
    assert await found(scene, "Old") == 1

    await scene.bot.skip(2 * 60)
    assert "30 minutes" in await found(scene, "Old")
    assert "Old" not in await slash(scene, "subagents list")
    assert [await found(scene, spawned[name]) for name in ("runId", "childSessionKey")] == [1, 1]


async def test_a_name_that_a_follow_up_shares_means_the_follow_up(scene):
    await scene.bot.start()
    await use(scene, spawn("x", taskName="probe"))
    await scene.bot.settle()
    await slash(scene, "subagents send", target="probe", message="More")
    assert await found(scene, "probe") == 1
    assert "**Task:** More" in await slash(scene, "subagents info", target="probe")
