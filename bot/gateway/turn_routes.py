"""`threadwright agent` through the gateway: a request, answered by lines of JSON."""

import asyncio
from contextlib import suppress
from functools import cache

import orjson
from aiohttp import web
from pydantic import TypeAdapter, ValidationError

from bot.core.errors import UserError, WrongUsage
from bot.runtime.turn_desk import Json, TurnDesk
from bot.turns.request import TurnRequest
from storage.errors import StoreError

HEARTBEAT_SECONDS = 1


def turn_routes(desk: TurnDesk) -> list[web.RouteDef]:
    async def run(request: web.Request) -> web.StreamResponse:
        try:
            wanted = _request_reader().validate_json(await request.read())
        except ValidationError as error:
            raise web.HTTPBadRequest(text=f"That is not a turn: {error.errors()[0]['msg']}.") from None
        lines: asyncio.Queue[Json] = asyncio.Queue()
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
        await response.prepare(request)
        # A client that hangs up only stops waiting. To stop the turn, it calls `chat.abort`.
        async with asyncio.TaskGroup() as group:
            group.create_task(_answer(desk, wanted, lines, attach="attach" in request.query))
            await _relay(lines, response)
        return response

    async def abort(request: web.Request) -> web.Response:
        await desk.abort(request.query.get("runId", ""))
        return web.json_response({"ok": True})

    return [web.post("/v1/agent", run), web.post("/v1/chat.abort", abort)]


async def _answer(desk: TurnDesk, wanted: TurnRequest, lines: asyncio.Queue[Json], *, attach: bool) -> None:
    try:
        lines.put_nowait({"report": await desk.run(wanted, lines.put_nowait, attach=attach)})
    except (UserError, StoreError) as error:
        lines.put_nowait({"refusal": str(error), "wrongUsage": isinstance(error, WrongUsage)})


async def _relay(lines: asyncio.Queue[Json], response: web.StreamResponse) -> None:
    """An empty line each second lets the client tell a slow turn from a frozen gateway."""
    line: Json = {}
    while not line.keys() & {"report", "refusal"}:
        line = {}
        with suppress(TimeoutError):
            line = await asyncio.wait_for(lines.get(), HEARTBEAT_SECONDS)
        with suppress(ConnectionError):
            await response.write(orjson.dumps(line) + b"\n")


@cache
def _request_reader() -> TypeAdapter[TurnRequest]:
    return TypeAdapter(TurnRequest)
