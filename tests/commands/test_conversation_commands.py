"""The commands for a conversation, as slash commands and typed."""

import asyncio

from bot.commands.catalogue import COMMANDS
from bot.runtime import inbox
from storage.errors import StoreError
from tests.harness import say, spawn
from tests.harness.acting import ask, hold, slash, statuses, use


async def test_stop_says_what_it_stopped_and_spares_other_peoples_work(scene, run):
    member = scene.discord.member
    hold(scene, "Work")
    await scene.bot.start()
    assert await run("stop") == "Nothing was running."
    await use(scene, spawn("Work"), by=member)
    await ask(scene, spawn("Work"), say("Never", gate=asyncio.Event()))

    assert (await run("stop", member)).startswith("Stopped 1 sub-agent. Other people's work goes on")
    assert await run("stop") == "Stopped the reply in progress and 1 sub-agent."
    assert await statuses(scene) == ["cancelled"] * 2


async def test_steer_needs_a_reply_in_progress_that_is_ones_own(scene, run):
    await scene.bot.start()
    assert "Nothing is running" in await run("steer", message="Hurry")
    await ask(scene, say("Draft", gate=(finish := asyncio.Event())))

    assert "or an owner" in await run("steer", scene.discord.member, message="Dawdle")
    assert "Try again when it is done" in await run("compact")
    assert "next step" in await run("steer", message="Rhyme")
    finish.set()
    await scene.bot.settle()
    assert [scene.model.requests[-1].text.count(word) for word in ("Hurry", "Dawdle", "Rhyme")] == [0, 0, 1]


async def test_new_stops_children_forgets_the_conversation_and_keeps_the_old_transcript(scene, run):
    hold(scene, "Work")
    await scene.bot.start()
    await ask(scene, spawn("Work"), say("The code is 4711"))
    await scene.discord.wait_for_post("4711")

    assert "ask an owner" in await run("reset", scene.discord.member)
    assert "cancelled" not in await statuses(scene)
    assert await run("new") == "Started afresh, and stopped 1 sub-agent."
    assert (await ask(scene, say("Hi"))).text.count("\n") == 0
    files = scene.bot.state_dir.glob
    await scene.eventually(lambda: any("is 4711" in it.read_text() for it in files("agents/main/*/*.jsonl")))


async def test_model_shows_and_lets_an_owner_switch(scene, run):
    await scene.bot.start()
    assert "Only an owner" in await run("model", scene.discord.member, model="cheap")
    assert "Try scripted/main, scripted/cheap, default" in await run("model", model="genius")
    assert "**scripted/main**" in await run("model", scene.discord.member)
    await run("model", model="cheap")
    assert (await ask(scene, say("NO_REPLY"))).model == "cheap"
    await scene.bot.settle()
    await run("model", model="default")
    assert (await ask(scene, say("NO_REPLY"))).model == "main"


async def test_anyone_may_switch_the_model_of_their_own_dm(scene):
    dm = scene.discord.dm(scene.discord.member)
    await scene.bot.start()
    await slash(scene, "model", dm, model="cheap")
    assert (await ask(scene, say("Hi"), channel=dm)).model == "cheap"
    assert (await ask(scene, say("Hi"))).model == "main"


async def test_status_tools_and_help_tell_how_things_stand(scene, run):
    hold(scene, "Work")
    await scene.bot.start({"tools": {"profile": "coding", "deny": ["sessions_send"]}})
    await ask(scene, spawn("Work"), say("Started.", usage=(49_000, 1000)))
    await scene.model.wait_for("Work")
    await scene.discord.wait_for_post("Started.")

    status, tools, help_ = await run("status"), await run("tools"), await run("help")
    for part in ("scripted/main", "50.0k of 200.0k tokens (25%)", "of $50.00", "idle, 1 sub-agent", "1 of 8"):
        assert part in status
    assert tools.startswith("**Available:** `sessions_spawn`")
    assert "(the coding profile): `agents_list`" in tools
    assert "(the global tool rules): `sessions_send`" in tools
    assert help_.startswith("Mention me")
    for name in COMMANDS:  # all in its first message
        assert any(all(word in line for word in f"/{name}".split()) for line in help_.splitlines())


async def test_an_owners_typed_status_keeps_config_details_out_of_a_server(scene):
    discord = scene.discord
    await scene.bot.start()
    await scene.eventually(lambda: scene.bot.services.config.owners)
    scene.bot.services.broken_edit = "plans.json5 ends too early"
    scene.bot.services.awaits_restart = ["gateway.port"]
    discord.mention("/status")
    dm = discord.say_in_dm("/status").channel

    overheard = (await discord.wait_for_post("edit is broken", discord.general)).text
    private = (await discord.wait_for_post("edit is broken", dm)).text
    for detail in ("plans.json5", "gateway.port"):
        assert (detail in overheard, detail in private) == (False, True)


async def test_an_answer_is_private_and_only_a_shared_change_is_posted(scene):
    await scene.bot.start()
    assert (await (await scene.discord.slash("status")).reply()).ephemeral
    await slash(scene, "model", model="cheap")
    await scene.bot.settle()
    (notice,) = scene.discord.posts()
    assert notice.text.endswith("switched the model to **scripted/cheap**.")


async def test_a_typed_command_is_answered_once_and_never_reaches_the_model(scene):
    await scene.bot.start()
    for text in ("/status", "/subagents pause"):
        scene.discord.redeliver(scene.discord.say_in_dm(text))
    scene.discord.say_in_dm("/etc/hosts is odd")
    await scene.discord.wait_for_post("OK.")
    await scene.bot.settle()

    assert len(scene.discord.posts()) == 3
    assert [request.text.partition("): ")[2] for request in scene.model.requests] == ["/etc/hosts is odd"]


async def test_runs_stop_counts_replies_as_the_list_names_them(scene):
    await scene.bot.start()
    for name in ("north", "south"):
        hold(scene, f"Go {name}")
        scene.discord.mention(f"Go {name}", scene.discord.add_text_channel(name))
        await scene.model.wait_for(f"Go {name}")

    assert await slash(scene, "runs stop", target="all") == "Stopped 2 replies."


async def test_only_an_owner_reads_why_the_store_failed_a_command(scene, monkeypatch):
    def fail_to_open(*_):
        raise StoreError('connection to server at "db.internal" failed')

    await scene.bot.start()
    monkeypatch.setattr(inbox, "open_session", fail_to_open)

    assert "db.internal" in await slash(scene, "status")
    told = await slash(scene, "status", by=scene.discord.member)
    assert "nothing was changed" in told
    assert "db.internal" not in told
