"""Stops the repeats that could double a post: by a gateway that was frozen, or by discord.py itself."""

from aiohttp import ClientSession, TraceConfig, TraceRequestEndParams, TraceRequestHeadersSentParams

from storage.store import Store


def fenced_by(store: Store) -> TraceConfig:
    """Checks just before the bytes leave, since discord.py waits and retries by itself."""

    async def check(_: ClientSession, __: object, request: TraceRequestHeadersSentParams) -> None:
        if request.method != "GET" and "channels" in request.url.parts:
            await store.make_sure_to_own()

    (trace := TraceConfig()).on_request_headers_sent.append(check)
    trace.on_request_end.append(_leave_forum_post_to_sender)
    return trace


async def _leave_forum_post_to_sender(_: ClientSession, __: object, ended: TraceRequestEndParams) -> None:
    """It takes no nonce, and after a server's error discord.py would send it again without looking."""
    if ended.response.status >= 500 and ended.url.name == "threads" and "messages" not in ended.url.parts:
        ended.response.raise_for_status()
