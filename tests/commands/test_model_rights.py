"""Anyone but an owner chooses only among the models that the config names."""

import pytest

from tests.harness import REMOVE, say, spawn
from tests.harness.acting import ask, slash, use


def open_provider(scene, **defaults):
    """`open` lists no models, so it serves any name. Its key also makes OpenAI's default model known."""
    served = {"baseUrl": scene.model.base_url, "apiKey": scene.model.api_key}
    return {"models": {"providers": {"open": served, "openai": served}}, "agents": {"defaults": defaults}}


async def test_only_an_owner_switches_to_a_model_that_the_config_does_not_name(scene):
    await scene.bot.start(open_provider(scene))
    members, owners = (scene.discord.dm(who) for who in (scene.discord.member, scene.discord.owner))

    for name in ("open/dear", "gpt-5.5-pro"):
        assert "Try scripted/main, scripted/cheap, default" in await slash(
            scene, "model", members, model=name
        )
    await slash(scene, "model", owners, model="open/dear")
    assert [(await ask(scene, say("Hi"), channel=dm)).model for dm in (members, owners)] == ["main", "dear"]


async def test_only_named_models_are_suggested_to_others(scene):
    await scene.bot.start(open_provider(scene))
    complete = scene.discord.autocomplete

    assert await complete("subagents spawn", model="openai/")
    assert list(await complete("model", by=scene.discord.member, model="/")) == [
        "scripted/main",
        "scripted/cheap",
    ]


async def test_a_spawn_for_somebody_else_is_refused_with_the_choices(scene, run):
    member = scene.discord.member
    await scene.bot.start(open_provider(scene))

    by_command = await run("subagents spawn", member, agent="main", task="Dig", model="open/dear")
    by_tool = await use(scene, spawn("Dig", model="open/dear"), by=member)
    assert all("Use one of: scripted/main, scripted/cheap." in it for it in (by_command, by_tool["error"]))
    assert await scene.bot.tasks() == []
    await use(scene, spawn("Dig", model="open/dear"))
    assert [task.model for task in await scene.bot.tasks()] == ["open/dear"]


@pytest.mark.parametrize("arguments", [{}, {"model": "open/dear"}])
async def test_an_owners_choice_for_a_channel_holds_for_everyone_there(scene, arguments):
    await scene.bot.start(open_provider(scene))
    await slash(scene, "model", model="open/dear")

    await use(scene, spawn("Dig", **arguments), by=scene.discord.member)
    assert [task.model for task in await scene.bot.tasks()] == ["open/dear"]


async def test_a_wildcard_names_models_and_a_stored_choice_ends_with_it(scene):
    dm = scene.discord.dm(scene.discord.member)
    await scene.bot.start(open_provider(scene, models={"open/small-*": {}}))
    assert "open/small-" in await slash(scene, "model", dm, model="open/dear")
    await slash(scene, "model", dm, model="open/small-1")
    assert (await ask(scene, say("Hi"), channel=dm)).model == "small-1"

    await scene.bot.settle()
    await scene.bot.stop()
    await scene.bot.start(open_provider(scene, models=REMOVE))
    assert (await ask(scene, say("Hi"), channel=dm)).model == "main"
