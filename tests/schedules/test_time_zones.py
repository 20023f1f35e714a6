"""Times reach the model in the team's zone, and people as Discord's timestamps."""

import re
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from storage import schedules
from tests.harness import say, spawn
from tests.harness.acting import ask, hold, slash
from tests.harness.newcomer import Newcomer, option
from tests.schedules.test_jobs import HOUR, schedule

STAMP = r"\w{3} (\d{4}-\d\d-\d\d \d\d:\d\d) "


async def test_messages_tasks_and_steering_are_stamped_in_the_teams_zone(scene):
    gate = hold(scene, "Dig")
    await scene.bot.start({"agents": {"defaults": {"userTimezone": "Asia/Kathmandu"}}})
    scene.discord.mention("Hello")
    await scene.drain()
    await slash(scene, "subagents spawn", task="Dig")
    await scene.model.wait_for("Dig")
    await slash(scene, "subagents steer", target="1", message="Deeper")
    gate.set()
    now = time.time()

    for cue in ("Hello", "Dig", "Deeper"):
        stamp = re.findall(STAMP + "Asia/Kathmandu", (await scene.model.wait_for_input(cue)).latest)[-1]
        read = datetime.fromisoformat(stamp).replace(tzinfo=ZoneInfo("Asia/Kathmandu"))
        assert abs(read.timestamp() - now) < 300


async def test_a_late_result_comes_with_the_present_time(scene):
    gate = hold(scene, "Dig", "Bones")
    await scene.bot.start({"agents": {"defaults": {"userTimezone": "Asia/Kathmandu"}}})
    await ask(scene, spawn("Dig"), say("Started"))
    await scene.model.wait_for("Dig")
    await scene.bot.skip(600)
    gate.set()

    stamp = re.search(f"It is {STAMP}Asia/Kathmandu", (await scene.model.wait_for_input("Bones")).latest)[1]
    read = datetime.fromisoformat(stamp).replace(tzinfo=ZoneInfo("Asia/Kathmandu"))
    assert 0 <= scene.bot.services.store.clock() - read.timestamp() < 300


@pytest.mark.parametrize(("variable", "zone"), [(":Asia/Tokyo", "Asia/Tokyo"), ("Etc/UTC", "UTC")])
async def test_without_a_setting_the_zone_is_the_machines(world, variable, zone):
    world.bot.env["TZ"] = variable
    world.model.script("Hello", say("Hi"))
    await world.bot.run("agent", "--agent", "main", "--message", "Hello")

    assert re.search(STAMP + zone, (await world.model.wait_for("Hello")).latest)


async def test_a_job_is_confirmed_with_discords_timestamp_and_listed_in_words(scene):
    await scene.bot.start()
    cue = await schedule(scene, cron="0 9 * * 1-5", tz="Europe/Lisbon")
    [job] = await scene.bot.until(schedules.everywhere)

    assert f"<t:{int(job.next_at)}:F>" in (await scene.model.wait_for(cue, 1)).tool_results[-1]
    assert "at 09:00 on Monday through Friday (Europe/Lisbon)" in await slash(scene, "cron list")


@pytest.mark.parametrize(
    ("when", "pings"),
    [
        ({"at": "1h"}, True),
        ({"at": "1h", "ping": False}, False),
        ({"every": "1h"}, False),
        ({"every": "1h", "ping": True}, True),
    ],
)
async def test_a_reminder_pings_who_asked_and_a_report_pings_nobody_however_long_it_takes(scene, when, pings):
    gate = hold(scene, "Count the stock", "Nine crates")
    await scene.bot.start()
    await schedule(scene, **when)
    await scene.bot.skip(HOUR)
    await scene.model.wait_for("Count the stock")
    await scene.bot.skip(0 if pings else 120)
    gate.set()

    post = await scene.discord.wait_for_post("Relayed: Nine crates")
    assert post.pinged == ({scene.discord.owner} if pings else set())


async def test_setup_asks_for_the_zone_once(tmp_path, model_server, monkeypatch, capsys):
    newcomer = Newcomer(tmp_path, model_server, monkeypatch, capsys)
    newcomer.zones = ["kathmandu", " asia/kathmandu "]
    setup = ("setup", "--no-discord", "--no-start", "--base-url", model_server.base_url, "--model", "main")
    done = await newcomer.run(*setup, answers=[model_server.api_key, option("Nothing")])
    again = await newcomer.run(*setup, "--yes")

    assert "such as Asia/Kathmandu" in done.stdout
    assert newcomer.config().timezone == "Asia/Kathmandu"
    assert "Times are in Asia/Kathmandu" in again.stdout
