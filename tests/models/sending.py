"""One request through the transport, with no retries and no fallbacks."""

from pathlib import Path
from tempfile import TemporaryDirectory

from aiohttp.test_utils import TestServer

from bot.config.loading import config_from
from bot.core.entries import Input
from bot.models.interface import Request
from bot.models.transport import Query, Transport
from tests.models.server import Server


def configured(state_dir, ref="acme/small", **provider):
    providers = {ref.partition("/")[0]: {"apiKey": "sk-acme-0123456789"} | provider}
    document = {"models": {"providers": providers}, "agents": {"defaults": {"model": ref}}}
    return config_from(document, state_dir=Path(state_dir))


async def send(
    step, api="openai-completions", ref="acme/small", *, request=None, server=None, shown=None, **provider
):
    """The response to one request, which a server of its own answers with `step`."""
    server, shown = server or Server(), [] if shown is None else shown
    server.script = [step]

    def build(_):
        return request or Request("Be brief.", [Input("Hello")])

    with TemporaryDirectory() as state_dir:
        async with TestServer(server.app) as running:
            url = str(running.make_url("/v1"))
            transport = Transport(configured(state_dir, ref, api=api, baseUrl=url, **provider))
            try:
                return await transport.send(ref, Query(build, "main", shown.append, shown.clear, 300))
            finally:
                await transport.close()
