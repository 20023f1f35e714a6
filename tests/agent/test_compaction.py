"""Histories that outgrow the model."""

import pytest

from tests.harness import attempts, call, fail, say, spawn, together
from tests.harness.acting import ask, slash, use

OVERFLOW = fail(400, "This model's maximum context length is exceeded", code="context_length_exceeded")
LONG = "Lorem ipsum. " * 700  # about 3,000 tokens


def is_summary(request):
    return request.system.startswith("Summarise")


def summaries(scene):
    return list(filter(is_summary, scene.model.requests))


@pytest.fixture
def summarise_with(scene):
    """Shrinks the window to hold about two long replies, and returns a way to script the summaries."""
    for model in scene.bot.config["models"]["providers"]["scripted"]["models"]:
        model.update(contextWindow=10_500, maxTokens=1000)

    def script(step):
        scene.model.override = lambda request: step if is_summary(request) else None

    script(say("The gist."))
    return script


async def chat(scene, *replies):
    for reply in replies:
        await ask(scene, say(reply))
        await scene.bot.settle()


async def test_old_history_is_summarised_ahead_of_time_by_the_model_set_for_it(scene, summarise_with):
    await scene.bot.start({"agents": {"defaults": {"compaction": {"model": "cheap"}}}})
    await chat(scene, f"First. {LONG}", LONG, LONG)
    request = await ask(scene, say("Fine."))

    (summary,) = summaries(scene)
    assert (summary.model, "First." in summary.text) == ("cheap", True)
    assert "<data>\nThe gist.\n</data>" in request.text
    assert "First." not in request.text


async def test_a_providers_overflow_is_answered_with_a_summary(scene, summarise_with):
    await scene.bot.start()
    await chat(scene, LONG)
    await ask(scene, attempts(OVERFLOW, say("Fine.")))
    await scene.discord.wait_for_post("Fine.")
    assert "The gist." in scene.model.requests[-1].text


@pytest.mark.parametrize("summary", [fail(400), say("<think>Nothing</think>")])
async def test_without_a_summary_the_history_is_cut_and_the_person_told(scene, summarise_with, summary):
    summarise_with(summary)
    await scene.bot.start()
    await chat(scene, LONG, LONG, LONG, "Fine.")

    assert len(scene.discord.posts("could not be summarised")) == 1
    assert scene.discord.posts()[-1].text == "Fine."


async def test_an_overflow_that_never_ends_fails_one_turn_and_not_the_session(scene, summarise_with):
    await scene.bot.start()
    await ask(scene, OVERFLOW)
    await scene.bot.settle()
    await chat(scene, "Fine.")
    assert [post.text == "Fine." for post in scene.discord.posts()] == [False, True]


async def test_a_summary_counts_against_the_budget(scene, summarise_with):
    await scene.bot.start({"agents": {"defaults": {"budget": {"modelCallsPerRun": 1}}}})
    await chat(scene, LONG, LONG, LONG)
    scene.discord.mention("More")
    await scene.discord.wait_for_post("modelCallsPerRun")
    assert not summaries(scene)


@pytest.mark.parametrize("gist", ["The gist.", LONG * 4], ids=["short", "rambling"])
async def test_a_child_keeps_its_task_through_summaries_and_gives_one_result(scene, summarise_with, gist):
    summarise_with(say(gist))
    steps = [together(say(LONG), call(f"tool{n}")) for n in range(7)]
    scene.model.script("Count sheep", *[attempts(*steps, say("Three sheep"))] * 9)
    scene.model.script("And goats", say("ANNOUNCE_SKIP"))
    await scene.bot.start()
    await use(scene, spawn("Count sheep"))
    await scene.bot.settle()

    assert 2 <= len(summaries(scene)) < 7
    assert [task.result for task in await scene.bot.tasks()] == ["Three sheep"]
    await slash(scene, "subagents send", target="1", message="And goats")
    await scene.model.wait_for("And goats")
    for request in scene.model.requests:
        assert "You are a sub-agent" not in request.system or request.text.startswith(
            "[Subagent Task]\nCount sheep"
        )


async def test_compact_summarises_on_request(scene, summarise_with):
    await scene.bot.start()
    assert "nothing to summarise" in await slash(scene, "compact")
    await chat(scene, "First.")
    await slash(scene, "compact")
    await scene.discord.wait_for_post("has been summarised")

    assert "nothing to summarise" in await slash(scene, "compact")
    request = await ask(scene, say("Fine."))
    assert ("The gist." in request.text, "First." in request.text) == (True, False)


async def test_a_compact_that_fails_says_so_and_loses_nothing(scene, summarise_with):
    summarise_with(fail(400, "No summaries today"))
    await scene.bot.start()
    await chat(scene, "First.")
    await slash(scene, "compact")
    await scene.discord.wait_for_post("No summaries today")
    assert "First." in (await ask(scene, say("Fine."))).text


async def test_a_person_is_told_when_the_model_saw_only_part_of_their_message(scene):
    tiny = {"id": "main", "contextWindow": 1000, "maxTokens": 100}
    await scene.bot.start({"models": {"providers": {"scripted": {"models": [tiny]}}}})
    scene.discord.mention("word " * 380)
    await scene.discord.wait_for_post("OK.")

    assert "cut to fit" in scene.model.requests[-1].text
    assert len(scene.discord.posts("saw only its start and its end")) == 1
