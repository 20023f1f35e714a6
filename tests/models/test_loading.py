"""An SDK takes seconds to import, so the event loop must never do that."""

import asyncio
import sys

import pytest

from tests.models.formats import Say
from tests.models.server import Error

PROBE = """
import asyncio, contextlib, pathlib, sys, threading
from bot.config.loading import config_from
from bot.core.entries import Input
from bot.models.failures import Failure
from bot.models.interface import Request
from bot.models.transport import Query, Transport

SLOW = {"openai", "anthropic", "httpx2", "anyio", "opentelemetry"}

def note(event, arguments):
    is_on_loop = threading.current_thread() is threading.main_thread()
    if event == "import" and is_on_loop and arguments[0].partition(".")[0] in SLOW:
        print(arguments[0])

def build(_):
    return Request("Be brief.", [Input("Hello")])

async def main(api, url, state_dir):
    document = {"models": {"providers": {"acme": {"baseUrl": url, "api": api}}}}
    document["agents"] = {"defaults": {"model": "acme/small"}}
    transport = Transport(config_from(document, state_dir=pathlib.Path(state_dir)))
    sys.addaudithook(note)
    for _ in range(2):
        with contextlib.suppress(Failure):
            await transport.send("acme/small", Query(build, "main", len, list, 300))
    await transport.close()
    print(*sorted({"openai", "anthropic"} & sys.modules.keys()))

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.mark.parametrize("api", ["openai-completions", "anthropic-messages"])
async def test_only_the_sdk_in_use_is_imported_and_none_of_it_on_the_loop(bench, server, tmp_path, api):
    server.script = [Error(503), Say("Hi")]
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", PROBE, api, f"{bench.url}/v1", tmp_path, stdout=asyncio.subprocess.PIPE
    )
    output, _ = await process.communicate()
    assert (output.decode().split(), len(server.bodies)) == ([api.partition("-")[0]], 2)
