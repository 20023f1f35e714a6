"""The aiohttp application: REST routes, the gateway and the attachment host."""

from aiohttp import web

from tests.harness.discord import account_routes, channel_routes, history_routes, interaction_routes
from tests.harness.discord.errors import ApiError, Code
from tests.harness.discord.traffic import API_PREFIX
from tests.harness.loopback import MAX_BODY_BYTES


def unknown_route(state, call):
    raise ApiError(Code.NO_SUCH_ROUTE, "The loopback Discord has no such route")


def build_app(state, traffic):
    async def download(request):
        attachment = state.attachments.get(int(request.match_info["id"]))
        return web.Response(body=attachment.data) if attachment else web.Response(status=404)

    app = web.Application(client_max_size=MAX_BODY_BYTES)
    app.router.add_get("/gateway", state.gateway.handle)
    app.router.add_get("/attachments/{id}", download)
    routes = account_routes.ROUTES | history_routes.ROUTES | channel_routes.ROUTES | interaction_routes.ROUTES
    for line, handler in (routes | {"* /{rest:.*}": unknown_route}).items():
        method, path = line.split()
        app.router.add_route(method, API_PREFIX + path, traffic.wrap(handler))
    return app
