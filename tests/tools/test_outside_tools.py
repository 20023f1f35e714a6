"""Tools that act on the world."""

import asyncio

import pytest

from bot.core.arguments import Arguments
from bot.tools.tool import OutsideTool
from tests.harness import attempts, call, say, together
from tests.harness.acting import ask, use, use_all


def add(scene, function, **traits):
    scene.bot.tools[function.__name__] = OutsideTool(function, **traits)


@pytest.mark.parametrize(("read_only", "runs", "told"), [(False, 1, "outcome is unknown"), (True, 2, "Paid")])
async def test_a_call_that_had_begun_is_run_again_only_if_it_is_read_only(scene, read_only, runs, told):
    begun = []

    async def pay(caller, arguments: Arguments):
        begun.append(True)
        if len(begun) == 1:
            await asyncio.Event().wait()
        return "Paid"

    add(scene, pay, read_only=read_only)
    scene.model.script("Pay the bill", call("pay"), say("Done."))
    await scene.bot.start()
    scene.discord.mention("Pay the bill")
    await scene.eventually(lambda: begun)
    await scene.bot.stop()
    await scene.bot.start()

    assert told in (await scene.model.wait_for("Pay the bill", 1)).tool_results[0]
    assert len(begun) == runs


async def test_the_calls_of_one_step_run_side_by_side(scene):
    barrier = asyncio.Barrier(3)

    async def meet(caller, arguments: Arguments):
        await barrier.wait()
        return {"met": True}

    add(scene, meet)
    await scene.bot.start()
    assert await use_all(scene, *[call("meet")] * 3) == [{"met": True}] * 3


async def test_a_secret_in_a_result_reaches_no_model_post_or_file(scene):
    secrets = scene.model.api_key, "sk-ant-api03-" + "x1Y" * 14, "q7Zx9Kd2Lm4Pv8Rt6Wn3"
    leak = f'env:\n{secrets[0]}\n{secrets[1]}\n{{"password": "{secrets[2]}"}}'

    async def plain(caller, arguments: Arguments):
        return leak

    async def structured(caller, arguments: Arguments):
        return {"lines": [leak]}

    async def broken(caller, arguments: Arguments):
        raise RuntimeError(secrets[0])

    for tool in (plain, structured, broken):
        add(scene, tool)
    await scene.bot.start()
    request = await ask(
        scene, together(call("plain"), call("structured"), call("broken")), lambda it: say(it.latest)
    )
    await scene.bot.settle()
    await scene.bot.stop()

    files = [path.read_text("latin-1") for path in scene.bot.state_dir.rglob("*") if path.is_file()]
    assert "The tool failed: RuntimeError" in request.latest
    for secret in secrets:
        assert not any(secret in text for text in (request.text, *files))
        assert not scene.discord.posts(secret)


async def test_a_stream_that_dies_in_a_calls_arguments_runs_nothing(scene):
    await scene.bot.start()
    await ask(scene, attempts(call("sessions_spawn", {"task": "Count sheep"}, cut=True), say("Never mind.")))
    await scene.discord.wait_for_post("Never mind.")

    assert not await scene.bot.tasks()
    assert scene.model.requests[1].messages == scene.model.requests[0].messages


async def test_an_invented_tool_is_answered_with_the_real_ones(scene):
    await scene.bot.start()
    assert "Yours are: sessions_spawn" in (await use(scene, call("teleport")))["error"]


async def test_calls_past_the_limit_of_one_step_are_refused_and_still_answered(scene):
    await scene.bot.start()
    results = await use_all(scene, *[call("agents_list")] * 66)
    assert ["error" in result for result in results] == [False] * 64 + [True] * 2


@pytest.mark.parametrize("escaping", [asyncio.CancelledError, SystemExit])
async def test_a_tool_that_cancels_or_exits_fails_only_its_call(scene, escaping):
    async def wayward(caller, arguments: Arguments):
        raise escaping

    add(scene, wayward)
    await scene.bot.start()

    assert (await use(scene, call("wayward")))["error"] == f"The tool failed: {escaping.__name__}."
