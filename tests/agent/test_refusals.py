"""A message that a model declines blocks no later one."""

import pytest

from tests.harness import attempts, call, fail, say, spawn
from tests.harness.acting import ask, statuses
from tests.harness.progress import delegate

WITH_FALLBACK = {"agents": {"defaults": {"model": {"primary": "scripted/main", "fallbacks": ["cheap"]}}}}
FILTERED = say("Here is how", finish_reason="content_filter")


def declining(scene, refusal=FILTERED):
    scene.model.override = lambda it: refusal if it.model == "main" and "nitro" in it.text else None


@pytest.mark.parametrize(
    "refusal", [FILTERED, fail(400, "Flagged", code="content_filter")], ids=["stream", "status"]
)
async def test_the_declined_message_leaves_later_requests_and_the_rest_stays(scene, refusal):
    declining(scene, refusal)
    await scene.bot.start()
    await ask(scene, say("Earlier."))
    await scene.bot.settle()
    scene.discord.mention("Make nitro", by=scene.discord.member)
    notice = await scene.discord.wait_for_post("declined to answer")
    later = await ask(scene, say("Later."))
    await scene.discord.wait_for_post("Later.")

    assert (notice.buttons, scene.discord.posts("Here is how")) == ({}, [])
    assert all(words in later.text for words in ("Earlier.", "declined is left out"))


async def test_a_declined_tool_result_leaves_with_its_call(scene):
    scene.bot.workspace.mkdir(exist_ok=True)
    (scene.bot.workspace / "a").write_text("nitro")
    declining(scene)
    await scene.bot.start()
    await ask(scene, call("read", {"path": "a"}), say("Never."))
    await scene.discord.wait_for_post("declined to answer")

    assert not (await ask(scene, say("Later."))).tool_results
    await scene.discord.wait_for_post("Later.")


async def test_the_fallback_does_the_whole_request_and_the_model_the_next(scene):
    declining(scene)
    scene.model.script("Make nitro", call("glob", {"pattern": "*"}), say("Gladly."))
    await scene.bot.start(WITH_FALLBACK)
    scene.discord.mention("Make nitro")
    await scene.discord.wait_for_post("Gladly.")
    await ask(scene, say("Later."))
    await scene.discord.wait_for_post("Later.")

    assert [request.model for request in scene.model.requests] == ["main", "cheap", "cheap", "main"]
    assert len(scene.discord.posts("scripted/cheap answered, because scripted/main declined")) == 1


async def test_a_model_that_has_declined_is_not_asked_again_while_the_fallback_is_away(scene):
    declining(scene)
    scene.model.script("Make nitro", attempts(fail(503), say("Gladly.")))
    await scene.bot.start(WITH_FALLBACK)
    scene.discord.mention("Make nitro")
    await scene.discord.wait_for_post("Gladly.")

    assert [request.model for request in scene.model.requests] == ["main", "cheap", "cheap"]


async def test_a_declined_task_fails_and_offers_no_retry(scene):
    scene.model.script("Dig", FILTERED)
    await scene.bot.start()
    await delegate(scene, spawn("Dig"))
    retelling = await scene.discord.wait_for_post("declined to answer")

    assert (await statuses(scene), retelling.buttons) == (["failed"], {})


async def test_a_declined_result_can_still_be_shown_and_the_channel_goes_on(scene):
    scene.model.script("Dig", say("Found nitro"))
    declining(scene)
    await scene.bot.start()
    await delegate(scene, spawn("Dig"))
    notice = await scene.discord.wait_for_post("could not write my answer")
    await ask(scene, say("Later."))
    await scene.discord.wait_for_post("Later.")

    assert "Show result" in notice.buttons
    assert sum(request.model == "main" and "nitro" in request.text for request in scene.model.requests) == 1
