"""`threadwright tasks`."""

import asyncio
import io
import os
import signal

from rich.console import Console

from bot.cli.task_tree import draw
from bot.core.routes import LOCAL_ASKER, Route
from storage import outbox, runs, sessions
from storage.database import exclusively
from storage.tables import Origin
from tests.harness import say, spawn
from tests.harness.acting import hold, statuses, subagent_defaults
from tests.harness.bot_process import PROJECT_ROOT


async def start_two_levels(scene, label="Lead"):
    scene.model.script("Plan", spawn("Organise", label=label), say("Started"))
    scene.model.script("Organise", spawn("Dig", label="Digger"), say("Waiting"))
    hold(scene, "Dig")
    await scene.bot.start(subagent_defaults(maxSpawnDepth=2))
    scene.discord.mention("Plan")
    await scene.model.wait_for("Dig")
    await scene.bot.until(lambda tx: len(runs.all_live(tx)) == 1 and not outbox.all_pending(tx))
    return await scene.bot.tasks()


async def test_runs_lists_and_stops_chat_runs_and_tasks_in_the_running_bot(scene, admin):
    await start_two_levels(scene)
    hold(scene, "Think it over")
    scene.discord.say_in_dm("Think it over")
    await scene.model.wait_for("Think it over")

    listed = (await admin("runs", "--json"))["runs"]
    assert sorted((it["kind"], it["state"]) for it in listed) == [
        ("chat", "running"),
        ("subagent", "running"),
        ("subagent", "waiting"),
    ]
    assert listed[0]["id"][:8] in (await admin("runs"))[1]
    assert "has no unfinished work" in (await admin("runs", "stop", "nobody"))[2]
    assert await admin("runs", "stop", "all") == (0, "Stopped 1 reply, 2 tasks.\n", "")
    await scene.discord.wait_for_posts(2, "An owner stopped work here")
    await scene.bot.settle()
    assert await admin("runs") == (0, "Nothing is running.\n", "")


async def test_cancel_stops_a_task_and_those_below_it_in_the_running_bot(scene, admin):
    lead, _ = await start_two_levels(scene)

    assert await admin("tasks", "cancel", lead.child_key) == (0, "Cancelled 2 tasks.\n", "")
    await scene.bot.settle()
    assert await statuses(scene) == ["cancelled", "cancelled"]
    assert (await admin("tasks", "show", lead.id, "--json"))[
        "error"
    ] == "It was stopped from the command line."
    assert "already ended" in (await admin("tasks", "cancel", lead.id))[2]
    assert "no task" in (await admin("tasks", "cancel", "nonsense"))[2]


async def test_the_tree_nests_tasks_and_obeys_nothing_in_a_label(scene):
    await start_two_levels(scene, label="[red]x[/] :cat:\x1b[2J")
    Console(file=(screen := io.StringIO()), width=120).print(await scene.bot.services.store.read(draw, 24))

    heading, _, lead, digger = screen.getvalue().splitlines()
    assert heading == "2 tasks in hand"
    assert "[red]x[/] :cat:" in lead
    assert "\x1b" not in lead
    assert digger.index("└") > lead.index("└")


async def test_retry_posts_a_refused_result_once(scene, admin):
    scene.model.script("Plan", spawn("Dig"), say("Started"))
    gate = hold(scene, "Dig", "Gold")
    await scene.bot.start()
    scene.discord.mention("Plan")
    await scene.discord.wait_for_post("Started")
    scene.discord.set_permissions(scene.discord.general, send_messages=False)
    gate.set()
    await scene.bot.settle()
    (task,) = await scene.bot.tasks()
    shown = await admin("tasks", "show", task.id, "--json")
    assert (shown["deliveryStatus"], shown["result"]) == ("failed", "Gold")

    scene.discord.set_permissions(scene.discord.general, send_messages=True)
    assert (await admin("tasks", "retry", task.id))[0] == 0
    assert (await admin("tasks", "retry", task.id))[0] == 1
    await scene.bot.settle()
    assert len(scene.discord.posts("Gold", scene.discord.general)) == 1


async def test_maintenance_names_each_finding_and_mends_only_when_told(scene, admin):
    await scene.bot.skip(-100 * 86_400)
    await start_two_levels(scene)
    await scene.bot.stop()
    with exclusively(scene.bot.store) as tx:
        route = Route.direct("discord", "default", "1")
        dead = Origin(tree_id="t", asker=LOCAL_ASKER, route=route.encode(), owner="cli-dead")
        runs.enqueue(tx, session := sessions.create(tx, "agent:main:main", "main"), dead)
        runs.end(tx, runs.live(tx, session.key), "tombstoned")
        runs.enqueue(tx, session, dead)
        outbox.put(tx, outbox.NewPost("k", "", dead.owner, "", dead.route, route.place, "script", "{}"))

    found = (await admin("tasks", "maintenance", "--json"))["findings"]
    for words, sentence in zip(("died", "too long", "to send", "tombstone", "90 days"), found, strict=True):
        assert words in sentence
    assert (await admin("tasks", "maintenance", "--apply", "--json"))["findings"] == found
    assert await admin("tasks", "maintenance") == (0, "Nothing needs mending.\n", "")
    assert (await admin("tasks", "--status", "lost", "--json"))["count"] == 2


async def test_watch_draws_a_task_that_starts_later_and_ends_on_ctrl_c(world):
    world.model.script("Plan", spawn("Dig", label="Digger"), say("Started"))
    hold(world, "Dig")
    await world.bot.start()
    screen, terminal = os.openpty()
    process = await world.bot.spawn("tasks", "--watch", stdout=terminal)
    shown = bytearray()
    asyncio.get_running_loop().add_reader(screen, lambda: shown.extend(os.read(screen, 4096)))
    try:
        await world.eventually(lambda: b"0 tasks in hand" in shown)
        world.discord.mention("Plan")
        await world.eventually(lambda: b"Digger" in shown)
        process.send_signal(signal.SIGINT)
        assert await process.wait() == 130
    finally:
        asyncio.get_running_loop().remove_reader(screen)
        os.close(screen)
        os.close(terminal)


async def test_the_manual_names_every_field_of_a_task(scene, admin):
    lead, _ = await start_two_levels(scene)
    manual = (PROJECT_ROOT / "docs/operations.md").read_text()

    assert [it for it in await admin("tasks", "show", lead.id, "--json") if f"`{it}`" not in manual] == []
