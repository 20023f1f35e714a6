import asyncio

import openai
import pytest

from tests.harness import say, scripted_model, spawn


@pytest.fixture
async def model():
    async with scripted_model() as model:
        yield model


async def ask(model, *turns):
    messages = [{"role": role, "content": content} for role, content in turns]
    async with (
        openai.AsyncOpenAI(base_url=model.base_url, api_key=model.api_key, max_retries=0) as client,
        client.chat.completions.stream(model="main", messages=messages) as stream,
    ):
        return (await stream.get_final_completion()).choices[0].message


async def test_the_history_alone_picks_the_reply(model):
    model.script("Plan the trip", spawn("Find flights"), say("Started.", chunks=3))
    model.script("Find flights", say("Two flights"))
    begun = [("user", "owner: Plan the trip"), ("assistant", "On it")]
    result = "[Subagent Result] Find flights\n<data>\nTwo flights\n</data>"

    assert (await ask(model, begun[0])).tool_calls[0].function.arguments == '{"task": "Find flights"}'
    active = "[Active Subagents]\n<data>\nFind flights\n</data>"
    assert (await ask(model, *begun, ("user", active))).content == "Started."
    assert (await ask(model, *begun, ("user", result))).content == "Relayed: Two flights"


async def test_a_tool_result_without_its_call_is_rejected(model):
    with pytest.raises(openai.BadRequestError):
        await ask(model, ("user", "Hello"), ("tool", "42"))
    assert model.rejected == model.requests


async def test_a_client_that_leaves_is_noticed(model):
    model.script("Wait", say("Never", gate=asyncio.Event()))
    asking = asyncio.create_task(ask(model, ("user", "Wait")))
    request = await model.wait_for("Wait")
    asking.cancel()
    await asyncio.wait([asking])

    await model.until(lambda: request.hung_up)
    assert (model.concurrency, model.peak_concurrency) == (0, 1)
