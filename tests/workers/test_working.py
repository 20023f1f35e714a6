"""A task on a worker is controlled, shown and limited as one in the gateway is."""

import asyncio

import pytest

from tests.harness import TYPING, call, say, spawn
from tests.harness.acting import hold, slash, subagent_defaults
from tests.harness.commands import LINGER, lingers
from tests.harness.config import merged
from tests.harness.progress import halting
from tests.workers.fleet import sh

pytestmark = pytest.mark.only_postgres


@pytest.fixture(autouse=True)
def _nobody_dies(fleet):
    fleet.lengthen_lease()


async def test_a_task_waits_for_a_worker_and_is_then_shown_steered_and_killed(fleet):
    discord, model, folder = fleet.discord, fleet.model, fleet.bot.workspace
    gateway = await fleet.gateway()
    model.script("Linger", sh(LINGER))
    fleet.delegate(spawn("Linger"), spawn("Unwanted"))
    await fleet.logs(gateway, "No worker is alive")
    card = await discord.wait_for_post("`#2`")
    await slash(fleet, "subagents kill", target="2")
    await fleet.until(lambda: fleet.column("SELECT count(*) FROM procrastinate_jobs") == [1])
    assert not model.requests_for("Linger")

    await fleet.worker()
    await fleet.until((folder / "began").exists)
    await discord.until(lambda: "Using `exec`" in card.text, "the card to show the command")
    await slash(fleet, "subagents kill", target="1")
    await fleet.until(lambda: not lingers(folder), "the command to end")

    gate = hold(fleet, "Write a poem", "Prose")
    model.script("Make it rhyme", say("Verse"))
    fleet.delegate(spawn("Write a poem"), channel=(poems := discord.add_text_channel("poems")))
    await model.wait_for("Write a poem")
    await slash(fleet, "subagents steer", poems, target="last", message="Make it rhyme")
    gate.set()
    await fleet.posted_once("Relayed: Verse")
    assert fleet.column("SELECT status FROM tasks ORDER BY created_at") == [
        "cancelled",
        "cancelled",
        "succeeded",
    ]


async def test_a_worker_asks_for_approval_and_types_and_streams_in_its_thread(fleet):
    discord = fleet.discord
    fleet.bot.configure({"tools": {"exec": {"mode": "ask"}}})
    await fleet.pair()
    reply = halting("First half of it, ", "and the rest.", gate=asyncio.Event())
    fleet.model.script("Look", sh("touch allowed"), reply)
    fleet.delegate(spawn("Look", thread=True))
    thread = await discord.wait_for_thread()
    (question,) = await discord.until(lambda: [it for it in discord.posts() if "Allow" in it.buttons])
    assert not (fleet.bot.workspace / "allowed").exists()

    await discord.click(question, "Allow")
    await fleet.model.wait_for("Look", 1)
    await discord.wait_for_call(TYPING, thread)
    reply.gate.set()
    draft = await discord.wait_for_post("First half", thread)
    reply.midway.set()
    await fleet.posted_once("and the rest.")

    assert discord.posts("First half") == [draft]
    assert (fleet.bot.workspace / "allowed").exists()


async def test_the_cap_the_turns_and_a_budget_hold_across_two_workers(fleet):
    discord, model = fleet.discord, fleet.model
    budget = {"agents": {"defaults": {"budget": {"usdPerTree": 1}}}}
    fleet.bot.configure(merged(subagent_defaults(maxConcurrent=3, maxChildrenPerAgent=8), budget))
    await asyncio.gather(fleet.gateway(), fleet.worker(2), fleet.worker(2))
    gates = {task: hold(fleet, task) for task in [*(f"Bulk {n}." for n in range(8)), "Latecomer"]}

    def begun():
        return [request.cue for request in model.requests if request.cue in gates]

    fleet.delegate(*map(spawn, list(gates)[:8]))
    await model.until(lambda: len(begun()) == 3)
    fleet.delegate(spawn("Latecomer"), channel=discord.add_text_channel("other"))
    await fleet.until(lambda: fleet.column("SELECT count(*) FROM tasks") == [9])
    assert len(set(fleet.column("SELECT worker_id FROM procrastinate_jobs"))) == 2
    assert len(begun()) == 3

    for task in begun()[:2]:
        gates[task].set()
    await model.until(lambda: len(begun()) == 5)
    assert "Latecomer" in begun()
    for gate in gates.values():
        gate.set()
    await fleet.settle()

    model.script("Flail", *(call("nothing", {"try": n}, usage=(100_000, 0)) for n in range(20)))
    fleet.delegate(*(spawn(f"Flail {n}") for n in range(3)))
    await fleet.posted_once("budget.usdPerTree")
    assert 10 <= len(model.requests_for("Flail")) <= 12  # ten cents each, and two may be on their way


async def test_nul_and_very_long_text_pass_through_a_worker(fleet):
    await fleet.pair()
    long = "".join(f"{n} ünï😀 " for n in range(40_000))
    fleet.model.script("Odd", sh(r"printf 'a\0b'"), say(f"Start\0 {long} the end", chunks=3))
    fleet.model.script("In a thread", say(f"\0{'😀' * 3000}\x01 so far", chunks=2))
    fleet.model.on_results = say("Heard\0")
    fleet.delegate(spawn("Odd \0 task", label="nul\0"), spawn("In a thread", thread=True))
    await fleet.discord.wait_for_post("Heard")
    await fleet.settle()

    assert fleet.column("SELECT status FROM tasks") == ["succeeded"] * 2
    assert len(fleet.discord.posts("so far")) == 1
    assert any(long in body for body in fleet.column("SELECT body FROM entries"))
