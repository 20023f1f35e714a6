"""A worker has no connection to Discord, and reads all the same."""

import pytest

from tests.harness import call, say, spawn, together
from tests.reading_discord.acting import REFUSED, fill, restricted

pytestmark = pytest.mark.only_postgres


async def test_a_sub_agent_on_a_worker_reads_what_its_conversation_may(fleet):
    discord = fleet.discord
    fleet.lengthen_lease()
    for channel in (discord.add_text_channel("dev"), restricted(discord, "staff")):
        fill(channel, discord.member, [f"said in {channel.name}"])
    await fleet.pair()
    reads = (call("discord_read", {"target": it}) for it in ("#dev", "#staff"))
    fleet.model.script("Catch up", together(*reads), say("Caught up"))
    fleet.delegate(spawn("Catch up"))

    results = (await fleet.model.wait_for("Catch up", 1)).tool_results
    assert REFUSED in results
    assert any("said in dev" in it for it in results)
    await fleet.posted_once("Relayed: Caught up")
