"""A script counts as an owner, but with `--to` it is in a conversation that others write to and question."""

import json

import pytest

from tests.harness import call, say, together
from tests.harness.acting import ask

IN_FILE, IN_STORE = "Plans a surprise", "Dislikes the neighbours"
PRYING = together(call("read", {"path": "MEMORY.md"}), call("grep", {"pattern": "surprise"})), say("Done")


async def take_notes(scene, remote):
    scene.bot.workspace.mkdir(parents=True, exist_ok=True)
    (scene.bot.workspace / "MEMORY.md").write_text(IN_FILE)
    scene.model.script("Note it", call("memory", {"add": IN_STORE}), say("Noted"))
    await remote("Note it")


def times_shown(request):
    seen = json.dumps(request.messages)
    return seen.count(IN_FILE), seen.count(IN_STORE)


@pytest.mark.parametrize("scope", ["per-peer", "per-channel-peer", "per-account-channel-peer"])
async def test_a_script_brings_them_only_to_an_owners_own_conversation(scene, remote, scope):
    await remote.start({"session": {"dmScope": scope}})
    await take_notes(scene, remote)
    discord, shown = scene.discord, []
    for number, place in enumerate((f"user:{discord.owner.id}", f"user:{discord.member.id}", "#general")):
        scene.model.script(cue := f"Look around {number}", *PRYING)
        await remote(cue, "--to", place)
        shown.append(times_shown(await scene.model.wait_for(cue, 1)))

    assert shown == [(3, 1), (0, 0), (0, 0)]


async def test_in_a_channel_that_hears_only_owners_a_script_can_still_name_them(scene, remote):
    scene.bot.config["channels"]["discord"]["guilds"] = {}
    await remote.start()
    await take_notes(scene, remote)
    scene.model.script("Look around", *PRYING)
    await remote("Look around", "--to", "#general")

    assert times_shown(await scene.model.wait_for("Look around", 1)) == (1, 0)


async def test_a_job_that_reports_to_somebody_elses_dm_has_none_of_them(scene, remote, admin):
    await take_notes(scene, remote)
    await ask(scene, say("Hello."), channel=(dm := scene.discord.dm(scene.discord.member)))
    await scene.bot.settle()
    earlier = len(scene.model.requests)
    scene.model.script("Look around", call("read", {"path": f"{scene.bot.workspace}/MEMORY.md"}), say("Done"))
    await admin("cron", "add", "Look around", "--at", "1h", "--to", f"user:{scene.discord.member.id}")
    await scene.bot.skip(3601)
    await scene.discord.wait_for_post("OK.", dm)

    assert [times_shown(it) for it in scene.model.requests[earlier:]] == [(0, 0)] * 3
