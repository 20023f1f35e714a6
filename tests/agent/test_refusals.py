"""A message that a model declines blocks no later one."""

import pytest

from storage import runs
from tests.harness import attempts, call, fail, say, spawn, together
from tests.harness.acting import ask, slash, statuses, subagent_defaults
from tests.harness.config import merged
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


@pytest.mark.parametrize("unseen", ["message", "tool result"])
async def test_what_was_first_sent_with_the_declined_message_leaves_too(scene, unseen):
    scene.bot.workspace.mkdir(exist_ok=True)
    (scene.bot.workspace / "a").write_text("nitro")
    await scene.bot.start()
    await ask(scene, say("Earlier."))
    await scene.bot.settle()
    declining(scene, fail(401))
    if unseen == "message":
        scene.discord.mention("Make nitro")
    else:
        await ask(scene, call("read", {"path": "a"}), say("Never."))
    await scene.discord.wait_for_post("rejected the API key")
    declining(scene)
    scene.discord.mention("Hello", by=scene.discord.member)
    await scene.discord.wait_for_post("declined to answer")
    later = await ask(scene, say("Later."))

    assert ("nitro" in later.text, "Earlier." in later.text) == (False, True)


async def test_a_summary_right_after_a_refusal_leaves_the_message_out(scene):
    declining(scene)
    await scene.bot.start()
    scene.discord.mention("Make nitro")
    await scene.discord.wait_for_post("declined to answer")
    await slash(scene, "compact")
    await scene.bot.settle()

    assert scene.discord.posts("has been summarised")


async def test_a_model_that_declined_a_task_is_not_given_the_rest_of_it(scene):
    declining(scene)
    wait = together(spawn("Dig"), call("sessions_yield"))
    scene.model.script("Make nitro", wait, say("Made."), relays=False)
    await scene.bot.start(merged(WITH_FALLBACK, subagent_defaults(maxSpawnDepth=2)))
    await delegate(scene, spawn("Make nitro"))
    await scene.bot.settle()

    of_children = [request for request in scene.model.requests if "You are a sub-agent" in request.system]
    assert (of_children[-1].model, "Make nitro" in of_children[-1].text) == ("cheap", True)


async def test_a_question_that_waits_for_the_fallback_is_not_dropped_for_the_next_message(scene):
    def answer(request):
        return fail(503) if request.model == "cheap" else FILTERED if "nitro" in request.text else None

    scene.model.override = answer
    await scene.bot.start(WITH_FALLBACK)
    scene.discord.mention("Make nitro")
    await scene.bot.until(lambda tx: any(run.wait_reason for run in runs.all_live(tx)))
    scene.discord.mention("Quickly, please")

    assert "Make nitro" in (await scene.model.wait_for_input("Quickly, please")).text


async def test_a_script_gets_the_providers_reason_without_discords_escapes(world):
    declining(world)
    done = await world.bot.run("agent", "--agent", "main", "-m", "Make nitro")

    assert (done.code, done.stdout) == (1, "")
    assert 'declined to answer ("content_filter")' in done.stderr
