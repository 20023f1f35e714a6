"""`threadwright chat` through the gateway."""

from functools import cache

from aiohttp import web
from pydantic import TypeAdapter, ValidationError

from bot.channels.terminal import Request, Terminals
from bot.core.errors import UserError, WrongUsage
from storage.errors import StoreError


def chat_routes(terminals: Terminals) -> list[web.RouteDef]:
    async def answer(request: web.Request) -> web.Response:
        try:
            wanted = _request_reader().validate_json(await request.read())
        except ValidationError as error:
            raise web.HTTPBadRequest(text=f"That is no chat request: {error.errors()[0]['msg']}.") from None
        try:
            return web.json_response(await terminals.answer(wanted))
        except (UserError, StoreError) as error:
            return web.json_response({"refusal": str(error), "wrongUsage": isinstance(error, WrongUsage)})

    return [web.post("/v1/chat", answer)]


@cache
def _request_reader() -> TypeAdapter[Request]:
    return TypeAdapter(Request)
