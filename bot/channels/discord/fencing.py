"""Keeps a gateway that was frozen from writing what its successor has long since written."""

from aiohttp import ClientSession, TraceConfig, TraceRequestHeadersSentParams

from storage.store import Store


def fenced_by(store: Store) -> TraceConfig:
    """Checks just before the bytes leave, since discord.py waits and retries by itself."""

    async def check(_: ClientSession, __: object, request: TraceRequestHeadersSentParams) -> None:
        if request.method != "GET" and "channels" in request.url.parts:
            await store.make_sure_to_own()

    (trace := TraceConfig()).on_request_headers_sent.append(check)
    return trace
