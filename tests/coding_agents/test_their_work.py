"""A coding agent's task, from its prompt to its end. Each start of the toy costs about a second."""

import asyncio
import io
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from bot.plugins import Plugin
from bot.runtime.acp import exchange, link
from storage import runs
from tests.coding_agents.acting import in_thread, press, question, reload
from tests.harness import say, spawn
from tests.harness.acting import slash, statuses, subagent_defaults, use
from tests.harness.config import merged

slow = pytest.mark.real_programs


def last_words(toy):
    return [it["prompt"].partition("[Runtime] It is")[0].split()[-1] for it in toy.prompts]


async def costs(scene):
    return [await scene.bot.services.store.read(runs.cost_of_task, it) for it in await scene.bot.tasks()]


async def test_one_process_serves_a_thread_through_questions_steers_and_follow_ups(scene, toy, monkeypatch):
    monkeypatch.setenv("OUR_OWN", "private")
    discord = scene.discord
    await scene.bot.start(toy.config())
    thread = await in_thread(scene, "Please ask")
    asked = await question(scene)
    assert '"run": "make"' in asked.text
    await press(scene, asked, "Deny")
    await discord.wait_for_post("Got reject_once", thread)

    discord.say("twice", thread)
    await press(scene, await question(scene), "Allow for this task")
    await discord.wait_for_posts(2, "Got allow_once", thread)
    await scene.bot.settle()

    discord.say("ask", thread)
    asked = await question(scene)
    discord.say("bill", thread)
    await discord.wait_for_post("Billed", thread)
    await scene.bot.settle()
    assert "Withdrawn" in asked.text

    discord.say("mischief", thread, by=discord.member)
    await discord.wait_for_post("Only owners can use a coding agent", thread)
    discord.say("fail", thread)
    assert (await discord.wait_for_post("Log in to it", thread)).text.count("failed") == 1
    discord.say("bill", thread)
    await discord.wait_for_posts(2, "Billed", thread)
    await scene.bot.settle()
    assert "coding agent **toy** · idle · cost over $0.50" in await slash(scene, "status", thread)
    await slash(scene, "unfocus", thread)
    await toy.gone()

    assert last_words(toy) == ["ask", "twice", "ask", "bill", "fail", "bill"]
    assert len({(it["pid"], it["session"]) for it in toy.prompts}) == 1
    assert (toy.prompts[0]["variables"]["COLOUR"], toy.prompts[0]["variables"].get("OUR_OWN")) == (
        "red",
        None,
    )
    assert {(it.source, it.timeout_seconds) for it in await scene.bot.tasks()} == {("acp", 1800)}
    assert (await costs(scene))[-1][2:] == (0.25, 0)
    assert not scene.model.requests


@slow
async def test_a_result_is_handed_over_and_a_crash_fails_only_its_own_task(scene, toy):
    await scene.bot.start(toy.config("--loads", defaultAgent="toy", permissions="allow"))
    scene.bot.services.plugins = {
        "house": Plugin(message_sending=lambda it: it.text.replace("build", "bake"))
    }
    accepted = await use(scene, spawn("Please ask", runtime="acp", streamTo="parent"))
    completion = (await scene.model.wait_for_input("Got allow_once")).latest
    await scene.bot.settle()
    await toy.gone()

    known_as = toy.prompts[0]["session"]
    assert accepted["childSessionKey"].startswith("agent:toy:acp:")
    assert f'resumeSessionId: "{known_as}"' in completion
    assert "est. cost unknown" in completion
    assert len(scene.discord.posts("** · About to bake", scene.discord.general)) == 1

    await use(scene, spawn("Now crash", runtime="acp", resumeSessionId=known_as))
    assert "(exit: 3). Out of cheese" in (await scene.model.wait_for_input("Out of cheese")).latest
    assert toy.prompts[1]["session"] == known_as
    assert await statuses(scene) == ["succeeded", "failed"]


async def test_a_prompt_that_fails_counts_what_it_had_cost(scene, toy):
    await scene.bot.start(toy.config(defaultAgent="toy"))
    await use(scene, spawn("Now waste", runtime="acp"))
    await scene.bot.settle()

    assert (await statuses(scene), (await costs(scene))[0].usd) == (["failed"], 0.25)


@pytest.mark.parametrize(
    ("script", "fault"),
    [
        ("yes", "does not speak ACP"),
        ("head -c 5000 /dev/zero; sleep 60", "too long"),
        ("exit 7", "(exit: 7)"),
        ("cat | wc -c", "did not start"),
    ],
)
async def test_a_program_that_is_no_agent_fails_its_task(scene, monkeypatch, script, fault):
    monkeypatch.setattr(link, "LONGEST_LINE", 1000)
    monkeypatch.setattr("bot.host.duplex.FAREWELL_SECONDS", 20 if script == "exit 7" else 0.05)
    if fault == "did not start":
        monkeypatch.setattr(link, "START_SECONDS", 0.05)
    await scene.bot.start(
        {"acp": {"enabled": True, "agents": {"sh": {"command": "sh", "args": ["-c", script]}}}}
    )
    await slash(scene, "subagents spawn", task="Go", agent="sh")
    await scene.bot.settle()

    assert fault in (await scene.bot.tasks())[0].result


@slow
@pytest.mark.parametrize(
    ("end", "status"), [("kill", "cancelled"), ("time", "timed_out"), ("steer", "failed")]
)
async def test_a_hung_agent_is_ended_and_its_cost_is_unknown(scene, toy, monkeypatch, end, status):
    monkeypatch.setattr(exchange, "CANCELS", 1)
    await scene.bot.start(toy.config(maxConcurrentSessions=1))
    await slash(scene, "subagents spawn", task="Please hang", agent="toy")
    await toy.prompted(1)
    assert "maxConcurrentSessions" in await slash(scene, "subagents spawn", task="More", agent="toy")

    if end == "time":
        await scene.bot.skip(1801)
    else:
        await slash(
            scene, f"subagents {end}", target="last", **({"message": "Stop"} if end == "steer" else {})
        )
    await toy.gone()
    await scene.bot.settle()

    assert await statuses(scene) == [status]
    assert (await costs(scene))[0].unpriced_calls


@slow
async def test_a_long_change_is_shown_whole_and_the_wait_holds_no_slot(scene, toy):
    await scene.bot.start(toy.config() | subagent_defaults(maxConcurrent=1))
    scene.model.script("Meanwhile", say("NO_REPLY"))
    thread = await in_thread(scene, "Please edit")
    await slash(scene, "subagents spawn", task="Meanwhile")
    asked = await question(scene)
    await scene.model.wait_for("Meanwhile")

    (file,) = (file for post in scene.discord.posts() for file in post.attachments)
    assert file.data.decode().endswith("+line\n" * 2000 + "+end")
    await press(scene, asked, "Allow")
    await scene.discord.wait_for_post("Got allow_once", thread)

    scene.discord.set_permissions(scene.discord.general, attach_files=False)
    scene.discord.say("edit", thread)
    asked = await question(scene)
    assert asked.channel.recipient == scene.discord.owner
    assert scene.discord.posts(channel=asked.channel)[0].files == {"request.txt": file.data}
    await press(scene, asked, "Deny")
    await scene.discord.wait_for_post("Got reject_once", thread)
    await scene.bot.settle()

    scene.discord.say("twice", thread)
    asked = await question(scene)
    reload(scene, {"tools": {"deny": ["acp"]}})
    await press(scene, asked, "Allow for this task")
    await scene.discord.wait_for_post("Coding agents are denied by the global tool rules", thread)


@slow
async def test_an_idle_agent_makes_room_and_comes_back_with_its_login_and_takes_images(scene, toy):
    login = {"acp": {"agents": {"toy": {"authMethod": "badge"}}}}
    await scene.bot.start(merged(toy.config("--loads", "--sees", maxConcurrentSessions=1), login))
    thread = await in_thread(scene, "first")
    await scene.discord.wait_for_post("Did first", thread)
    await scene.bot.settle()
    await slash(scene, "subagents spawn", task="second", agent="toy")
    await toy.prompted(2)
    await toy.gone()
    await scene.bot.settle()
    Image.new("RGB", (2, 2)).save(picture := io.BytesIO(), "PNG")
    scene.discord.say("Look", thread, files={"dot.png": picture.getvalue()})

    third = await toy.prompted(3)
    assert (third["session"], third["login"]) == (toy.prompts[0]["session"], "badge")
    assert third["images"] == ["image/png"]


@slow
async def test_an_idle_agent_is_closed_and_loaded_again_without_its_replay(scene, toy):
    await scene.bot.start(toy.config("--loads", runtime={"ttlMinutes": 0}))
    thread = await in_thread(scene, "Please wait")
    await toy.prompted(1)
    await slash(scene, "subagents steer", target="last", message="first")
    await scene.discord.wait_for_post("Did first", thread)
    await toy.gone()
    scene.discord.say("second", thread)
    await scene.discord.wait_for_post("Did second", thread)

    assert last_words(toy) == ["wait", "first", "second"]
    assert len({it["session"] for it in toy.prompts}) == 1
    assert not scene.discord.posts("Replayed")


@slow
@pytest.mark.parametrize("loads", [True, False])
async def test_after_kill_9_a_prompt_is_never_sent_again_as_new(world, toy, loads):
    await world.bot.start(toy.config(*["--loads"] * loads))
    thread = await in_thread(world, "Please ask")
    asked = await question(world)
    await world.bot.kill()
    await toy.gone()
    await world.bot.start()
    await world.discord.wait_for_post("Did were." if loads else "was lost", thread)
    await world.discord.until(lambda: not asked.buttons, "the question to be withdrawn")

    assert ["not a new request" in it["prompt"] for it in toy.prompts] == [False, True][: 1 + loads]
    listed = await world.bot.run("tasks", "--runtime", "acp", "--json")
    assert [it["status"] for it in listed.json()["tasks"]] == ["succeeded" if loads else "lost"]


@slow
async def test_a_configured_agent_works_in_a_worktree_and_is_corrected_in_the_same_process(
    scene, toy, tmp_path
):
    (repository := tmp_path / "repository").mkdir()
    setup = "git init -q && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m Start"
    await asyncio.to_thread(subprocess.run, setup, shell=True, cwd=repository, check=True)
    coder = {"id": "coder", "runtime": {"type": "acp", "acp": {"agent": "toy", "cwd": str(repository)}}}
    agents = {"list": [{"id": "main", "subagents": {"allowAgents": ["coder"]}}, coder]}
    await scene.bot.start(merged(toy.config(), {"agents": agents}))
    await use(scene, spawn("write", agentId="coder", worktree=True, outputSchema={"required": ["made"]}))
    await scene.bot.settle()

    (task,) = await scene.bot.tasks()
    assert (task.status, task.result, task.corrected) == ("succeeded", '{"made": 1}', True)
    assert "+new" in await asyncio.to_thread(Path(task.diff).read_text)
    assert not (repository / "made.txt").exists()
    assert len({it["pid"] for it in toy.prompts}) == 1


async def test_what_a_coding_agent_wrote_can_be_undone(scene, toy):
    await scene.bot.start(toy.config())
    await use(scene, spawn("write", runtime="acp", agentId="toy"))
    await scene.bot.settle()

    assert "Removed: `made.txt`." in await slash(scene, "undo")
    assert not (scene.bot.workspace / "made.txt").exists()


@pytest.mark.parametrize(("task", "shown"), [("explain", "Next is the main file"), ("read", "Reading files")])
async def test_a_line_of_progress_has_the_number_and_plain_words(scene, toy, task, shown):
    await scene.bot.start(toy.config(defaultAgent="toy"))
    await use(scene, spawn(task, runtime="acp", streamTo="parent", label="coder"))

    assert (await scene.discord.wait_for_post("-# `#1`")).text == f"-# `#1` **coder** · {shown}"
