import asyncio
from collections import Counter

from bot.core.entries import Input
from bot.models import transport
from bot.models.interface import Request


async def test_a_burst_of_requests_begins_over_several_passes_of_the_event_loop(bench):
    passes, begun = 0, Counter()

    def build(_):
        begun[passes] += 1
        return Request("", [Input("Hello")])

    await bench.ask()
    burst = asyncio.gather(*(bench.models.ask(bench.ref, build, agent_id="main") for _ in range(30)))
    while not burst.done():
        await asyncio.sleep(0)
        passes += 1

    assert [answer.reply.text for answer in await burst] == ["ok"] * 30
    assert max(begun.values()) <= transport._BEGUN_AT_ONCE
