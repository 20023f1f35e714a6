"""Workers, gateways and the server itself die, freeze and come back."""

import asyncio
import json

import pytest

from tests.harness import ALWAYS, SEND, say, spawn
from tests.harness.acting import hold
from tests.workers.fleet import sh

pytestmark = pytest.mark.only_postgres

ALIVE = "SELECT id FROM procrastinate_workers WHERE last_heartbeat > now() - interval '1 second'"


async def held_task(fleet, task="Dig", result="Gold"):
    gate = hold(fleet, task, result)
    fleet.delegate(spawn(task))
    await fleet.model.wait_for(task)
    return gate


async def asked_again(fleet, task="Dig"):
    await fleet.model.until(lambda: len(fleet.model.requests_for(task)) == 2, "the task to be resumed")


def crashes(fleet):
    return fleet.column("SELECT resumes FROM runs WHERE lane = 'subagent' AND ended_at IS NULL")


async def test_a_killed_workers_task_resumes_on_another_without_repeating_its_command(fleet):
    _, worker = await fleet.pair()
    fleet.model.script("Dig", sh("echo once >> tally; sleep 60"), say("Gold"))
    fleet.delegate(spawn("Dig"))
    tally = fleet.bot.workspace / "tally"
    await fleet.until(lambda: tally.exists() and tally.read_text())
    await worker.kill()
    await fleet.worker()
    await fleet.posted_once("Relayed: Gold")

    assert tally.read_text() == "once\n"


async def test_a_stopped_worker_hands_back_its_tasks_and_a_gateways_restart_leaves_them_alone(fleet):
    fleet.bot.entry_point = "tests.gateway.hurried:main"
    fleet.lengthen_lease()
    gateway, worker = await fleet.pair()
    gate = await held_task(fleet)
    assert await worker.stop() == 0
    assert crashes(fleet) == [0]
    assert fleet.column("SELECT owner FROM holders") == ["gateway"]

    second, _ = await asyncio.gather(fleet.standby(), fleet.worker())
    await asked_again(fleet)
    await gateway.kill()
    await fleet.logs(second, "Connected to Discord")
    assert await second.stop() == 0
    await fleet.gateway()
    gate.set()
    await fleet.posted_once("Relayed: Gold")
    assert [request.hung_up for request in fleet.model.requests_for("Dig")] == [True, False]


async def test_a_stopping_worker_finishes_its_call_and_takes_no_other_task(fleet):
    _, worker = await fleet.pair()
    gate = await held_task(fleet)
    stopped = asyncio.create_task(worker.stop())
    await fleet.logs(worker, "Stopping: waiting")
    fleet.delegate(spawn("Next"))
    await fleet.until(lambda: fleet.column("SELECT 1 FROM procrastinate_jobs WHERE status = 'todo'"))
    gate.set()

    assert await stopped == 0
    await fleet.discord.wait_for_post("Relayed: Gold")
    assert fleet.column("SELECT attempt FROM runs WHERE ended_at IS NULL AND task_id IS NOT NULL") == [1]


async def test_a_frozen_worker_commits_nothing_on_waking_and_works_on(fleet):
    _, frozen = await fleet.pair()
    stale = await held_task(fleet, result="Stale")
    frozen.freeze()
    stale.set()
    fresh = hold(fleet, "Dig", "Fresh")
    other = await fleet.worker()
    await asked_again(fleet)
    frozen.wake()
    await fleet.until(lambda: len(fleet.column(ALIVE)) == 2, "its heart to beat again")
    fresh.set()
    await fleet.posted_once("Relayed: Fresh")
    await other.stop()
    (await held_task(fleet, "Next", "More")).set()
    await fleet.posted_once("Relayed: More")

    assert not fleet.column("SELECT 1 FROM entries WHERE body LIKE '%Stale%'")


async def test_a_frozen_gateway_posts_nothing_on_waking_even_after_the_nonce_is_forgotten(fleet):
    discord = fleet.discord
    fleet.bot.configure({"channels": {"discord": {"streaming": {"mode": "off"}}}})
    frozen = await fleet.gateway()
    standby = await fleet.standby()
    # discord.py waits this out by itself, and sends again without asking.
    limit = discord.faults.refuse(SEND, 429, retry_after=1, containing="Answer", times=ALWAYS)
    fleet.model.script("Question", say("Answer"))
    discord.mention("Question")
    await discord.until(lambda: limit.hits)
    frozen.freeze()
    await fleet.logs(standby, "Connected to Discord")
    limit.lift()
    await fleet.posted_once("Answer")
    discord.forget_nonces()
    frozen.wake()
    await fleet.logs(frozen, "Standing by")

    assert len(discord.posts("Answer")) == 1
    assert await frozen.stop() == 0


async def test_a_crash_of_the_server_loses_nothing_and_changes_no_roles(fragile_fleet):
    (fleet := fragile_fleet).lengthen_lease()
    gateway, worker = await fleet.pair()
    standby, gate = await fleet.standby(), await held_task(fleet)
    asking = []
    for way in ((), ("--local",)):
        fleet.model.script(cue := f"Script {len(asking)}", say("Scripted", gate=gate))
        command = fleet.bot.run("agent", *way, "--session-key", f"s{len(asking)}", "--json", "-m", cue)
        asking.append(asyncio.create_task(command))
        await fleet.model.wait_for(cue)

    await asyncio.to_thread(fleet.server.crash)
    await fleet.logs(standby, "Still standing by")
    gate.set()
    fleet.model.script("Meanwhile", say("Heard"))
    fleet.discord.mention("Meanwhile")
    for member in (gateway, worker):
        await fleet.logs(member, "Work waits until it can")
    await asyncio.to_thread(fleet.server.start)
    await fleet.posted_once("Relayed: Gold")
    await fleet.posted_once("Heard")

    for finished in await asyncio.gather(*asking):
        assert (finished.code, "Scripted" in json.dumps(finished.json())) == (0, True), finished
        assert "Traceback" not in finished.stderr
    assert "Connected" not in standby.log
    for member in fleet.members:
        assert sum(" INFO " not in line or " tree=" not in line for line in member.log.splitlines()) < 12
    assert [await member.stop() for member in (standby, worker, gateway)] == [0, 0, 0]


async def test_a_task_that_kills_every_worker_takes_no_other_task_with_it(fleet):
    _, worker = await fleet.pair()
    await held_task(fleet, "Poison")
    innocent = await held_task(fleet)
    fleet.server.execute("UPDATE runs SET resumes = 2 WHERE lane = 'subagent'", fleet.url)  # saves two deaths
    await worker.kill()
    worker = await fleet.worker()
    await asked_again(fleet, "Poison")
    await worker.kill()
    innocent.set()
    await fleet.worker()
    await fleet.posted_once("Relayed: Gold")

    assert fleet.column("SELECT status FROM tasks ORDER BY number") == ["lost", "succeeded"]


async def test_results_come_after_the_address_has_led_to_a_standby(fragile_fleet):
    (fleet := fragile_fleet).lengthen_lease()
    members = await fleet.pair()
    gate = await held_task(fleet)
    await asyncio.to_thread(fleet.server.restart_as_standby)
    gate.set()
    for member in members:
        await fleet.logs(member, "Work waits until it can")
    await asyncio.sleep(1.5)  # for each listener to meet the standby
    await asyncio.to_thread(fleet.server.promote)
    await fleet.posted_once("Relayed: Gold")

    listening = "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'LISTEN \"threadwright%'"
    await fleet.until(lambda: len(fleet.column(listening)) == 3, "every listener to be back")
    (await held_task(fleet, "Pan", "Silver")).set()
    await fleet.posted_once("Relayed: Silver")
