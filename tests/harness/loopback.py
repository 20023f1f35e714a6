"""Serving on 127.0.0.1, on ports that the system picks."""

import json
from contextlib import asynccontextmanager

from aiohttp import web

HOST = "127.0.0.1"
MAX_BODY_BYTES = 128 * 2**20


@asynccontextmanager
async def serve(app, *, cancel_on_hangup=False):
    """Serve `app` and yield its URL."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05, handler_cancellation=cancel_on_hangup)
    await runner.setup()
    try:
        await web.TCPSite(runner, HOST, 0, backlog=4096).start()
        yield f"http://{HOST}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def json_response(body, status=200, headers=None):
    # aiohttp's own helper appends a charset, and discord.py then takes the body for plain text.
    encoded = json.dumps(body).encode()
    return web.Response(body=encoded, status=status, headers=headers, content_type="application/json")


def hang_up(request):
    """Close the connection without finishing the response."""
    if request.transport:
        request.transport.close()
