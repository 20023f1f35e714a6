"""A success needs a complete last reply."""

from asyncio import Event

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.agent import faults
from bot.config.loading import config_from
from bot.core.entries import Reply
from bot.models.interface import Response
from storage import mail
from tests.harness import attempts, call, fail, progress, say, spawn, together
from tests.harness.acting import ask

LOOK = together(say("I will look."), call("glob", {"pattern": "*"}))
FAULTS = {
    "empty": (say(""), "no visible text"),
    "only thinking": (say("", reasoning="Hm.", finish_reason="length"), "thinking used up"),
    "thinking in tags": (say("<think>Hm, and", finish_reason="length"), "thinking used up"),
    "cut call": (
        call("write", '{"path": "a", "content": "Hal', finish_reason="length"),
        "tool call (`write`)",
    ),
    "unknown ending": (say("Perhaps", finish_reason="gone_fishing"), "gone\\_fishing"),
    "rejected call": (fail(400, "No such field", code="tool_use_failed"), "No such field"),
    "written call": (say('{"name": "read", "arguments": {"path": "a"}}'), "as text (`read`)"),
}
each_fault = pytest.mark.parametrize(("bad", "told"), FAULTS.values(), ids=FAULTS)


def cut(text):
    return say(text, finish_reason="length")


def of_child(scene):
    return [request for request in scene.model.requests if "You are a sub-agent" in request.system]


async def delegate(scene, *steps):
    script = attempts(*steps)
    scene.model.override = lambda request: script if "You are a sub-agent" in request.system else None
    await scene.bot.start()
    await progress.delegate(scene, spawn("Write the report"))
    await scene.bot.settle()
    (task,) = await scene.bot.tasks()
    return task


async def chat(scene, *steps):
    scene.model.override = attempts(*steps)
    await scene.bot.start()
    scene.discord.mention("Hello")
    await scene.drain()
    return [post.text for post in scene.discord.posts()]


@each_fault
async def test_the_model_is_told_and_its_next_reply_is_the_answer(scene, bad, told):
    assert await chat(scene, LOOK, bad, say("Three files.")) == ["I will look.", "Three files."]
    assert told in scene.model.requests[-1].latest


@each_fault
async def test_a_task_fails_at_the_third_with_the_reason_and_its_remark_is_no_result(scene, bad, told):
    task = await delegate(scene, LOOK, bad)

    assert (task.status, len(of_child(scene))) == ("failed", 1 + 3)
    assert task.result.startswith("scripted/main gave no complete reply in 3 tries")
    assert task.result.endswith("It last said, which is not a result:\n```\nI will look.\n```")
    assert not (scene.bot.workspace / "a").exists()


async def test_each_good_step_earns_new_tries(scene):
    task = await delegate(scene, say(""), say(""), LOOK, say(""), say(""), say("The report"))
    assert (task.status, task.result) == ("succeeded", "The report")


async def test_whole_calls_before_a_cut_one_are_run(scene):
    writes = (call("write", {"path": "a", "content": "A"}), call("write", '{"path": "b", "con'))
    await chat(scene, together(*writes, finish_reason="length"), say("Done."))

    assert [path.name for path in scene.bot.workspace.iterdir()] == ["a"]
    assert "that call was not run" in scene.model.requests[-1].text


async def test_a_cut_text_is_joined_and_stands_once_in_later_requests(scene):
    assert await chat(scene, cut("One, tw"), say(""), say("o, three.")) == ["One, two, three."]
    assert "Continue your cut reply" in scene.model.requests[-1].latest

    scene.model.override = None
    later = await ask(scene, say("Yes."))
    assert [it["content"] for it in later.messages if it["role"] == "assistant"] == ["One, two, three."]
    assert "cut reply" not in later.text


async def test_a_call_that_is_written_as_text_in_two_parts_is_no_result(scene):
    start, rest = '{"arguments": {"path": "a", "content": "Hal', 'f"}, "name": "write"}'
    task = await delegate(scene, cut(start), say(rest))

    assert task.status == "failed"


async def test_a_cut_result_is_joined_across_an_outage(scene):
    task = await delegate(scene, cut("One, "), fail(503), cut("two, "), say("three."))
    assert (task.status, task.result) == ("succeeded", "One, two, three.")


async def test_a_message_waits_until_a_cut_text_is_whole(scene):
    first = say("One, ", finish_reason="length", gate=(gate := Event()))
    scene.model.override = attempts(first, say("two."), say("You are welcome."))
    await scene.bot.start()
    scene.discord.mention("Count")
    await scene.model.until(lambda: scene.model.requests)
    scene.discord.mention("Thanks")
    await scene.bot.until(lambda tx: mail.waiting_from(tx, f"discord:{scene.discord.owner.id}")[0])
    gate.set()
    await scene.drain()

    assert [post.text for post in scene.discord.posts()] == ["One, two.", "You are welcome."]


async def test_a_text_that_never_ends_is_shown_and_then_called_unfinished(scene):
    text, notice = await chat(scene, cut("and on "))

    assert (text, len(scene.model.requests)) == ("and on and on and on", 3)
    assert "still unfinished at the output limit" in notice


async def test_a_failed_tasks_unfinished_text_is_fenced_and_attaches_nothing(scene):
    scene.bot.workspace.mkdir(exist_ok=True)
    (scene.bot.workspace / "a.txt").write_text("A")
    scene.model.on_results = say("It failed.")
    task = await delegate(scene, cut("```\nMEDIA:a.txt\n"))

    assert task.status == "failed"
    assert "Its unfinished reply, which is not a result" in task.result
    assert not scene.discord.posts("It failed.")[0].files


async def test_agent_exits_1_on_an_unfinished_answer(world):
    world.model.override = cut("and on ")
    done = await world.bot.run("agent", "--agent", "main", "-m", "Count")

    assert (done.code, done.stdout) == (1, "and on and on and on\n")
    assert "still unfinished" in done.stderr


@pytest.fixture(scope="module")
def join(tmp_path_factory):
    document = {"agents": {"defaults": {"model": "ollama/any"}}}
    config = config_from(document, state_dir=tmp_path_factory.mktemp("state"))
    return lambda start, rest: faults.checked(config, Response(Reply(rest)), start, ["read"]).text


@pytest.mark.parametrize(
    ("start", "rest", "whole"),
    [
        ("a\nThe quick brown fox ju", "The quick brown fox jumps.", "a\nThe quick brown fox jumps."),
        ("```python\nx = 1\n", "```python\ny = 2\n```", "```python\nx = 1\ny = 2\n```"),
        ("```\nx = 1\n", "```\nDone.", "```\nx = 1\n```\nDone."),
        ("One, ", "<think>Go on.</think>\n\ntwo.", "One, two."),
        ("Hm.</think>One, ", "Go on.</think>two.", "Hm.</think>One, two."),
        ("A long title\nOne, ", "A long title\nOne, two.", "A long title\nOne, two."),
        ("1,1\n1,1\n", "1,1\n", "1,1\n1,1\n1,1\n"),
    ],
)
def test_what_a_model_adds_at_the_joint_is_left_out(join, start, rest, whole):
    assert join(start, rest) == whole


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.integers(), min_size=2, unique=True), st.data())
def test_a_text_that_is_cut_anywhere_is_joined_as_it_was(join, numbers, data):
    text = "\n".join(f"row {number}," for number in numbers)
    at = data.draw(st.integers(1, len(text) - 1))
    assert join(text[:at], text[at:]) == text
