"""`/healthz` and `/metrics`."""

import asyncio
import socket
import time
from types import SimpleNamespace

import aiohttp

from bot.channels.discord import watchdog
from bot.gateway import health
from bot.gateway.address import HOST, look_up
from bot.runtime.copier import TranscriptCopier
from storage import supervision, writer
from storage.database import exclusively
from storage.store import Store
from storage.topics import Topic
from tests.harness import say, spawn
from tests.harness.acting import hold
from tests.harness.waiting import PATIENCE


async def get(scene, path, *, with_token=False):
    address = look_up(scene.bot.state_dir)
    headers = {"Authorization": f"Bearer {address.token}"} if with_token else {}
    async with aiohttp.request("GET", f"http://{HOST}:{address.port}{path}", headers=headers) as response:
        is_json = response.content_type == "application/json"
        return response.status, await (response.json() if is_json else response.text())


async def status_once(scene, state):
    async with asyncio.timeout(PATIENCE):
        while True:
            status, report = await get(scene, "/healthz")
            if report["discord"] == {"default": state}:
                return status


async def test_the_first_callers_are_all_answered_even_if_the_usual_port_is_taken(scene):
    with socket.create_server((HOST, 0)) as taken:
        await scene.bot.start({"gateway": {"port": taken.getsockname()[1]}})
    answers = await asyncio.gather(get(scene, "/metrics", with_token=True), get(scene, "/metrics"))
    assert [status for status, _ in answers] == [200, 401]


async def test_health_shows_a_bot_that_is_online_but_deaf_until_it_hears_again(scene, monkeypatch):
    monkeypatch.setattr(watchdog, "STALL_SECONDS", 0.2)
    await scene.bot.start()
    assert await status_once(scene, "connected") == 200

    scene.discord.gateway.resumes_to_ignore = 1000
    await scene.discord.gateway.drop()
    assert await status_once(scene, "stalled") == 503
    scene.discord.gateway.resumes_to_ignore = 0
    assert await status_once(scene, "connected") == 200
    scene.discord.mention("Hi")
    await scene.drain()
    assert [post.text for post in scene.discord.posts()] == ["OK."]


async def test_health_shows_a_lost_connection_and_a_store_that_cannot_be_written(scene, monkeypatch):
    await scene.bot.start()
    await scene.drain()
    async with scene.discord.gateway.outage():
        assert await status_once(scene, "disconnected") == 503
    await status_once(scene, "connected")

    with monkeypatch.context() as patch, exclusively(scene.bot.store):
        patch.setattr(health, "WRITE_SECONDS", 0.05)
        status, report = await get(scene, "/healthz")
        assert (status, report["store"]) == (503, "unwritable")
    assert (await get(scene, "/healthz"))[0] == 200


async def test_metrics_need_the_token_and_count_the_work_in_hand(scene):
    scene.model.script("Plan", spawn("Dig"), say("Started"))
    hold(scene, "Dig")
    await scene.bot.skip_to_noon()
    await scene.bot.start()
    scene.discord.mention("Plan")
    await scene.model.wait_for("Dig")
    await scene.discord.wait_for_post("Started")

    assert (await get(scene, "/metrics"))[0] == 401
    lines = (await get(scene, "/metrics", with_token=True))[1].splitlines()
    values = {name: float(value) for name, value in (it.rsplit(" ", 1) for it in lines if it[0] != "#")}
    assert values['threadwright_tasks{status="running"}'] == 1
    assert values['threadwright_runs{lane="subagent",state="running"}'] == 1
    assert values['threadwright_discord_connected{account="default"}'] == 1
    assert sum(value for name, value in values.items() if "model_calls_total" in name) >= 1
    assert "# TYPE threadwright_model_usd_total counter" in lines
    assert values['threadwright_events_total{kind="run.ended",outcome="succeeded"}'] == 1
    assert values['threadwright_duration_seconds_count{kind="tool.called"}'] == 1
    documented = "store_writable failing_loops outbox_pending outbox_oldest_seconds cpu_seconds_total threads"
    assert {f"threadwright_{name}" for name in documented.split()} <= values.keys()


async def test_a_loop_that_fails_is_logged_shown_and_restarted(scene, monkeypatch, logged):
    keep, starts = TranscriptCopier._keep_copying, []

    async def failing_at_first(self):
        starts.append(self)
        if len(starts) == 1:
            raise asyncio.CancelledError  # as a library may let one out
        if len(starts) > 2:
            await keep(self)

    monkeypatch.setattr(TranscriptCopier, "_keep_copying", failing_at_first)
    await scene.bot.start()
    await scene.eventually(lambda: len(starts) == 3)
    status, report = await get(scene, "/healthz")

    assert (status, report["failing"]) == (503, ["transcript copier"])
    assert sum("transcript copier failed" in line for line in logged) == 1
    monkeypatch.setattr(supervision, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 60))
    assert await status_once(scene, "connected") == 200


async def test_the_store_writer_survives_a_fault_and_sweeps_every_topic(scene, monkeypatch):
    monkeypatch.setattr(writer, "SWEEP_SECONDS", 0.05)
    async with Store(scene.bot.store, "tests") as store:
        woken, faults = [], [OSError("broken")]

        def tend():
            if faults:
                raise faults.pop()

        monkeypatch.setattr(store._link, "tend", tend)
        for topic in Topic:
            store.subscribe(topic, lambda _, topic=topic: topic, woken.append)
        await scene.eventually(lambda: not faults and all(woken.count(it) > 2 for it in Topic))
        assert supervision.failing_loops() == ["store writer"]
