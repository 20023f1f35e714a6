"""Input past a limit, given to real processes whose memory and CPU time are capped."""

import asyncio
import itertools
import json
from contextlib import suppress

import aiohttp
import pytest
from aiohttp import web

from tests.harness import call, open_world, say, spawn
from tests.harness.acting import ask
from tests.harness.loopback import serve
from tests.limits.acting import assert_still_answers, compressed

pytestmark = pytest.mark.proof

MIB = 1024**2


@pytest.fixture
async def capped():
    async with open_world("tests.limits.capped:main") as world:
        yield world


def event(**delta):
    return f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\n".encode()


def tool_call(index, arguments):
    return event(tool_calls=[{"index": index, "function": {"name": "read", "arguments": arguments}}])


def endless_answers():
    """By the name of a model: its status, its body, and what the person is told."""
    forever, block = itertools.repeat, "x" * 50_000
    return {
        "text": (200, forever(event(content="word " * 1000)), "2,000,000 characters of text"),
        "line": (200, itertools.chain([b"data: "], forever(block.encode())), "8 MiB for one event"),
        "event": (200, forever(f"data: {block}\n".encode()), "8 MiB for one event"),
        "thinking": (200, forever(event(reasoning=block)), "64 MiB for one reply"),
        "arguments": (200, forever(tool_call(0, block)), "2,000,000 characters of tool arguments"),
        "calls": (200, (tool_call(index, "{}") for index in itertools.count()), "1,000 tool calls"),
        "error": (400, forever(b"exceed" * 10_000), "refused the request"),
        "packed-error": (400, compressed(forever(b"0" * 10 * MIB)), "refused the request"),
        "packed-line": (200, compressed(forever(b"0" * 10 * MIB)), "8 MiB for one event"),
    }


async def test_a_gateway_refuses_a_model_that_never_ends_and_goes_on(capped):
    answers = endless_answers()

    async def answer(request):
        name = (await request.json())["model"]
        status, pieces, _ = answers[name]
        headers = {"Content-Encoding": "gzip"} if name.startswith("packed") else {}
        await (response := web.StreamResponse(status=status, headers=headers)).prepare(request)
        with suppress(ConnectionError):
            for piece in pieces:
                await response.write(piece)
                await asyncio.sleep(0)
        return response

    (app := web.Application()).router.add_post("/v1/chat/completions", answer)
    async with serve(app, cancel_on_hangup=True) as url:
        models = [{"id": name} for name in answers]
        provider = {"baseUrl": f"{url}/v1", "apiKey": "none", "api": "openai-completions", "models": models}
        await capped.bot.start({"models": {"providers": {"broken": provider}}})
        for name, (_, _, told) in answers.items():
            _, lines = await turn(capped, session_key=name, message="Hi", model=f"broken/{name}")
            assert told in lines, name
    await assert_still_answers(capped)


async def test_a_gateway_refuses_large_requests_deep_arguments_and_endless_output_and_goes_on(capped):
    endless = {"command": "cat", "args": ["/dev/zero"]}
    deaf = {"command": "yes", "args": [json.dumps({"jsonrpc": "2.0", "id": 1, "method": "no/such"})]}
    await capped.bot.start(
        {
            "tools": {"exec": {"mode": "full"}},
            "mcp": {"servers": {"endless": endless}},
            "acp": {"enabled": True, "defaultAgent": "endless", "agents": {"endless": endless, "deaf": deaf}},
        }
    )

    assert (await turn(capped, message="x" * 33 * MIB))[0] == 413
    assert "limit of 4 MiB" in (await turn(capped, message="x" * 5 * MIB))[1]
    assert (await post(capped, "agent", "[" * 10 * MIB))[0] == 400
    said = {"verb": "say", "id": "1", "session_key": "agent:main:main", "text": "é" * 3 * MIB}
    assert "limit of 4 MiB" in (await post(capped, "chat", json.dumps(said)))[1]

    # With its true size, it would count as cut at the output limit.
    deep = await ask(capped, call("read", '{"path":' + "[" * 500_000, usage=(1, 1)), say("NO_REPLY"))
    assert "limit of 100 levels" in deep.tool_results[0]
    flood = await ask(capped, call("exec", {"command": "yes"}), say("NO_REPLY"))
    assert "64 MiB" in flood.tool_results[-1]
    await capped.bot.wait_for_log("a message of more than 8,000,000 bytes")
    await ask(capped, spawn("Code it", runtime="acp"), say("NO_REPLY"))
    await capped.model.wait_for_input("sent a message that is too long")
    await ask(capped, spawn("Code it again", runtime="acp", agentId="deaf"), say("NO_REPLY"))
    await capped.model.wait_for_input("limit of 256 waiting requests")
    await assert_still_answers(capped)


@pytest.mark.parametrize("command", ["agent --agent main --message-file -", "chat"])
async def test_endless_input_is_refused(capped, command):
    process = await capped.bot.spawn(*command.split())
    with suppress(ConnectionError):
        while process.returncode is None:
            process.stdin.write(b"x" * MIB)
            await process.stdin.drain()

    assert b"limit of 4 MiB" in await process.stderr.read()
    assert await process.wait() == 2


@pytest.mark.parametrize(
    ("config", "beside", "told"),
    [
        (" " * 2 * MIB, {}, "limit of 1 MiB"),
        ("{a: [" + "1," * 500_000 + "]}", {}, "limit of 150,000 characters"),
        ("{a:" * 30_000, {}, "limit of 20 levels"),
        ('"' + '\\"' * 50_000, {}, "ends too early"),
        ("{$include: [" + "'a'," * 150 + "]}", {"a": "{}".ljust(MIB - 100)}, "limit of 1 MiB"),
        (
            "{$include: [" + "'a'," * 50 + "]}",
            {"a": "{$include: [" + "'b'," * 50 + "]}", "b": "{}"},
            "200 files",
        ),
        ("{}", {".env": "A=b\n" * MIB}, "limit of 1 MiB"),
        ("{env: {B: '" + "${A}" * 2000 + "'}}", {".env": "A=" + "x" * 900_000}, "limit of 1 MiB"),
    ],
    ids=["size", "settings", "nesting", "quotes", "includes' size", "includes", ".env", "variables"],
)
async def test_a_config_past_a_limit_is_an_error_of_one_line(capped, config, beside, told):
    for name, text in (beside | {"config.json5": config}).items():
        (capped.bot.state_dir / name).write_text(text)

    finished = await capped.bot.run("gateway")

    assert (finished.code, finished.stderr.count("\n")) == (78, 1)
    assert told in finished.stderr


async def post(world, path, body):
    address = json.loads((world.bot.state_dir / "gateway.json").read_text())
    url, token = f"http://{address['host']}:{address['port']}/v1/{path}", address["token"]

    async def content():
        yield body.encode()

    async with aiohttp.request(
        "POST", url, data=content(), headers={"Authorization": f"Bearer {token}"}
    ) as it:
        return it.status, await it.text()


async def turn(world, *, session_key="main", **request):
    await world.eventually((world.bot.state_dir / "gateway.json").exists)
    return await post(
        world, "agent", json.dumps({"run_id": session_key, "session_key": session_key, **request})
    )
