"""Histories that outgrow the model."""

import re
from asyncio import Event
from itertools import groupby

import pytest

from storage import runs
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

    assert {summary.model for summary in summaries(scene)} == {"cheap"}
    assert "First." in summaries(scene)[0].text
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
    assert (len(scene.model.requests), len(summaries(scene))) == (4, 1)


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


async def test_a_person_is_told_when_an_agent_that_cannot_read_saw_only_part_of_their_message(scene):
    tiny = {"id": "main", "contextWindow": 1000, "maxTokens": 100}
    await scene.bot.start(
        {"models": {"providers": {"scripted": {"models": [tiny]}}}, "tools": {"deny": ["read"]}}
    )
    scene.discord.mention("word " * 380)
    await scene.discord.wait_for_post("OK.")

    assert "cut to fit" in scene.model.requests[-1].text
    assert len(scene.discord.posts("saw only its start and its end")) == 1


@pytest.mark.parametrize("separator", ["\n", " "], ids=["rows", "one line"])
async def test_an_oversized_message_is_a_file_that_only_its_conversation_can_page_through(
    scene, summarise_with, separator
):
    rows = separator.join(f"row-{number:05}" for number in range(9000))

    def read_middle(request):
        path, lines = re.search(r"All of it is in (\S+) \((\d+) lines\)", request.text).groups()
        return call("read", {"path": path, "offset": int(lines) // 2, "limit": 3})

    scene.model.script("Check these", read_middle, say("All in order"))
    await scene.bot.start()
    await use(scene, spawn(f"Check these\n{rows}"))
    first, second = await scene.model.wait_for("Check these"), await scene.model.wait_for("Check these", 1)
    await scene.bot.settle()

    assert ("row-04500" in first.text, "row-04500" in second.tool_results[0]) == (False, True)
    elsewhere = await ask(
        scene,
        read_middle(first),
        say("No"),
        channel=scene.discord.dm(scene.discord.member),
        by=scene.discord.member,
    )
    assert "forbidden" in elsewhere.tool_results[0]


async def test_a_summary_keeps_the_question_in_hand_and_results_that_the_model_has_not_seen(
    scene, summarise_with
):
    scene.bot.workspace.mkdir(exist_ok=True)
    for name in "abcd":
        (scene.bot.workspace / name).write_text(f"Start of {name}\n{LONG}")
    reads = together(*(call("read", {"path": name}) for name in "abcd"))
    await scene.bot.start()
    await chat(scene, LONG)
    scene.model.script("Review these", *[attempts(reads, reads, say("Reviewed."))] * 3)
    scene.discord.mention("Review these")
    await scene.discord.wait_for_post("Reviewed.")

    steps = [request for request in scene.model.requests[1:] if not is_summary(request)]
    assert len(summaries(scene)) >= 2
    assert ["Review these" in request.text for request in steps] == [True] * 3
    for request in steps[1:]:
        assert [result[:10] for result in request.tool_results] == [f"Start of {name}" for name in "abcd"]


async def test_the_question_in_hand_outlasts_a_summary_and_a_restart(scene, summarise_with):
    steps = [together(say(LONG), call(f"tool{n}")) for n in range(4)]
    scene.model.script("Count sheep", *[attempts(*steps, say("Never", gate=Event()), say("Three"))] * 9)
    await scene.bot.start()
    scene.discord.mention("Count sheep")
    await scene.model.until(lambda: len(scene.model.requests) - len(summaries(scene)) == 5)
    await scene.bot.stop()
    await scene.bot.start()
    await scene.discord.wait_for_post("Three")

    assert all(words in scene.model.requests[-1].text for words in ("Count sheep", "The gist."))


@pytest.mark.parametrize(
    "fault", [fail(503), fail(401), fail(400, "Closed today")], ids=lambda step: step.status
)
async def test_a_fault_of_the_provider_cuts_no_history(scene, summarise_with, fault):
    await scene.bot.start()
    await chat(scene, f"First. {LONG}", LONG, LONG)
    scene.model.override = fault
    scene.discord.mention("More")
    await scene.bot.until(
        lambda tx: len(scene.model.requests) > 3 and all(it.wait_reason for it in runs.all_live(tx))
    )
    summarise_with(lambda request: say("Kept: First." if "First." in request.text else "Lost."))
    await chat(scene, "Fine.")

    assert "Kept: First." in scene.model.requests[-1].text
    assert not scene.discord.posts("could not be summarised")


async def test_a_summariser_with_a_small_window_reads_everything_in_parts(scene, summarise_with):
    scene.bot.config["models"]["providers"]["scripted"]["models"][1].update(contextWindow=5000, maxTokens=500)
    summarise_with(lambda request: say(" ".join(re.findall(r"Fact\d", request.text))))
    await scene.bot.start({"agents": {"defaults": {"compaction": {"model": "cheap"}}}})
    half = LONG[: len(LONG) // 2]
    await chat(scene, *(f"{half} Fact{number} {half}" for number in range(3)), "Fine.")

    assert len(summaries(scene)) > 1
    assert "Fact0 Fact1 Fact2" in scene.model.requests[-1].text


async def test_a_small_fallback_sees_the_end_and_the_model_that_is_back_sees_all(scene):
    scene.bot.config["models"]["providers"]["scripted"]["models"][1].update(
        contextWindow=10_500, maxTokens=1000
    )
    await scene.bot.start(
        {"agents": {"defaults": {"model": {"primary": "scripted/main", "fallbacks": ["cheap"]}}}}
    )
    await chat(scene, f"First. {LONG}", LONG, LONG, LONG)
    scene.model.override = lambda request: fail(503) if request.model == "main" else None
    await chat(scene, "Standing in.")
    assert "left out here" in scene.model.requests[-1].text
    assert scene.discord.posts("It saw only the latest part")

    scene.model.override = None
    assert "First." in (await ask(scene, say("Back."))).text
    assert not summaries(scene)


@pytest.mark.parametrize("helps", [True, False])
async def test_an_unexplained_400_for_the_largest_request_earns_one_try_after_a_summary(scene, helps):
    await scene.bot.start()
    await chat(scene, f"First. {LONG}", LONG)
    most = scene.model.requests[-1].size + 1000 if helps else 0
    refusal = fail(400, "Bad request")
    scene.model.override = lambda it: (
        say("The gist.") if is_summary(it) else refusal if it.size > most else None
    )
    await chat(scene, "Fine.")

    assert [key for key, _ in groupby(scene.model.requests[2:], is_summary)] == [False, True, False]
    assert len(scene.model.requests) - len(summaries(scene)) == 2 + 2
    assert ("Fine." if helps else "Bad request") in scene.discord.posts()[-1].text
    scene.model.override = None
    assert ("First." in (await ask(scene, say("Yes."))).text) != helps


async def test_a_400_for_a_request_smaller_than_an_accepted_one_is_no_overflow(scene):
    await scene.bot.start()
    await chat(scene, LONG, LONG, LONG)
    await slash(scene, "new")
    await chat(scene, LONG)
    await ask(scene, fail(400))
    await scene.bot.settle()

    assert not summaries(scene)


@pytest.mark.parametrize("bytes_per_token", [1.6, 4.5], ids=["dense", "sparse"])
async def test_the_providers_counts_decide_when_to_summarise(scene, summarise_with, bytes_per_token):
    scene.bot.config["models"]["providers"]["scripted"]["models"][0].update(contextWindow=30_000)
    scene.model.fallback = lambda it: say(LONG, usage=(int(it.size / bytes_per_token), 10))
    await scene.bot.start()
    while not summaries(scene):
        scene.discord.mention("More")
        await scene.drain()

    largest = max(it.size for it in scene.model.requests if not is_summary(it))
    assert largest / bytes_per_token < 29_000 < (largest + 1.6 * len(LONG)) / bytes_per_token


async def test_results_that_do_not_fit_together_are_handed_over_in_turn(scene, summarise_with):
    names = [f"Finding{number}" for number in range(5)]
    for number, name in enumerate(names):
        scene.model.script(f"Task {number}", say(f"{name} {LONG[:4000]}"))
    scene.model.script(
        "Plan", together(*(spawn(f"Task {n}") for n in range(5)), call("sessions_yield", {"waitFor": "all"}))
    )
    scene.model.on_results = lambda request: say(" ".join(re.findall(r"Finding\d", request.latest)))
    await scene.bot.start()
    scene.discord.mention("Plan")
    await scene.drain()

    posts = [post.text for post in scene.discord.posts()]
    assert (sorted(" ".join(posts).split()), len(posts) > 1) == (names, True)
    assert "cut to fit" not in "".join(request.text for request in scene.model.requests)
    assert [task.delivery for task in await scene.bot.tasks()] == ["delivered"] * 5


async def test_a_cut_text_that_outgrows_the_window_is_continued_and_blocks_no_later_message(scene):
    scene.bot.config["models"]["providers"]["scripted"]["models"][0].update(
        contextWindow=16_000, maxTokens=8000
    )
    parts = iter(say(f"{letter} " * 12_000, finish_reason="length") for letter in "abc")
    scene.model.fallback = lambda it: OVERFLOW if len(it.text) > 30_000 else next(parts, say("Hello."))
    await scene.bot.start()
    scene.discord.mention("Write a book about whales")
    await scene.bot.settle()
    await scene.drain()
    scene.discord.mention("Hello")
    await scene.drain()

    assert all("Write a book about whales" in request.text for request in scene.model.requests[:3])
    assert scene.discord.posts("still unfinished at the output limit")
    assert scene.discord.posts()[-1].text == "Hello."
