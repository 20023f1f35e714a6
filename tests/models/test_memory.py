"""A request's body is freed when the request ends, without the help of the cycle collector."""

import asyncio
from contextlib import suppress

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer, unused_port

from bot.config.loading import config_from
from bot.core.entries import Input
from bot.models.failures import Failure
from bot.models.interface import Request
from bot.models.transport import Query, Transport
from tests.models.conftest import APIS
from tests.models.formats import BY_PATH, Say
from tests.models.memory import SIZE, large_blocks, tracing_without_collector
from tests.models.server import encode

ENDINGS = ["complete", "status", "early_status", "page", "garbage", "reset", "hung_up", "silent", "cancelled"]


class Sink:
    """A provider that keeps nothing of what it is sent, and ends each reply in one way."""

    def __init__(self, ending):
        self.ending, self.hanging = ending, asyncio.Event()
        self.app = web.Application()
        self.app.router.add_post("/{path:.*}", self.answer)

    async def answer(self, request):
        if self.ending != "early_status":
            async for _ in request.content.iter_any():
                pass
        if self.ending in ("status", "early_status"):
            return web.json_response({"error": {"message": "Overloaded"}}, status=503)
        if self.ending == "page":
            return web.Response(text="<html>", content_type="text/html")
        if self.ending == "hung_up":
            request.transport.close()
            return web.Response()
        body = {"model": "small", "store": False, "messages": [], "input": [{}]}
        events = BY_PATH[request.path.rpartition("/")[2]](body, Say("Hello"))
        await (response := web.StreamResponse()).prepare(request)
        for event in events if self.ending == "complete" else events[:1]:
            await response.write(encode(event))
        if self.ending == "garbage":
            await response.write(encode("{"))
        elif self.ending == "reset":
            request.transport.close()
        elif self.ending in ("silent", "cancelled"):
            self.hanging.set()
            await asyncio.Future()
        return response


async def send_large_request(transport, sink):
    """Returns the failure, if any, since a caller may keep that for as long as an outage lasts."""

    def build(_):
        return Request("Be brief.", [Input("x" * SIZE)])

    query = Query(build, "main", lambda _: None, lambda: None, 0.2 if sink.ending == "silent" else 300)
    sending = asyncio.create_task(transport.send("acme/small", query))
    if sink.ending == "cancelled":
        await sink.hanging.wait()
        sending.cancel()
    try:
        with suppress(asyncio.CancelledError):
            await sending
    except Failure as failure:
        return failure


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("ending", [*ENDINGS, "unreachable"])
async def test_a_body_is_freed_however_its_request_ends(api, ending, tmp_path):
    sink = Sink(ending)
    async with TestServer(sink.app) as server:
        port = unused_port() if ending == "unreachable" else server.port
        document = {
            "models": {"providers": {"acme": {"api": api, "baseUrl": f"http://127.0.0.1:{port}/v1"}}},
            "agents": {"defaults": {"model": "acme/small"}},
        }
        transport = Transport(config_from(document, state_dir=tmp_path))
        await transport.warm_up("acme/small")
        with tracing_without_collector():
            failure = await send_large_request(transport, sink)
            kept = await large_blocks()
        await transport.close()
    assert (failure is None, kept) == (ending in ("complete", "cancelled"), [])
