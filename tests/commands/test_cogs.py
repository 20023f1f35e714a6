"""The cogs repeat each handler's signature. These tests hold the two together."""

import inspect

import pytest
from discord import AppCommandOptionType

from bot.commands.catalogue import BUTTONS, COMMANDS
from bot.commands.command import Answer, Choice
from bot.commands.desk import Desk
from bot.core.thinking import THINKING_LEVELS
from tests.harness.acting import slash

TYPES = {
    str: AppCommandOptionType.string,
    int: AppCommandOptionType.integer,
    bool: AppCommandOptionType.boolean,
}


@pytest.fixture
async def calls(scene, monkeypatch):
    """Starts the bot, and lists the command and values of each call, in place of running it."""
    made = []

    async def note(desk, approach, command, values):
        made.append((command, values))
        return Answer("Noted.")

    monkeypatch.setattr(Desk, "command", note)
    await scene.bot.start()
    await scene.discord.until(lambda: scene.discord.commands)
    return made


def slash_commands(scene):
    """What Discord has been told of each command, by its full name."""
    found = {}
    for name, top in scene.discord.commands[None].items():
        below = [it for it in top["options"] if it["type"] == AppCommandOptionType.subcommand.value]
        found |= {f"{name} {it['name']}": it for it in below} or {name: top}
    return found


def message_with_button(scene, custom_id):
    message = scene.discord.say("Buttons", by=scene.discord.bot)
    button = {"type": 2, "style": 2, "label": "Press", "custom_id": custom_id}
    message.components = [{"type": 1, "components": [button]}]
    return message


async def test_each_command_has_a_slash_command_with_its_options(scene, calls):
    assert slash_commands(scene).keys() == COMMANDS.keys()
    for name, slash_command in slash_commands(scene).items():
        command = COMMANDS[name]
        assert slash_command["description"] == command.description
        assert [(it["name"], it["type"], it["required"]) for it in slash_command["options"]] == [
            (it.name, TYPES[it.type].value, it.required) for it in command.options
        ]
        for option, parameter in zip(command.options, slash_command["options"], strict=True):
            assert parameter["description"] != "…", name
            assert bool(parameter.get("autocomplete") or parameter.get("choices")) == bool(
                option.hints.suggest
            ), name


async def test_each_slash_command_passes_its_values_or_the_handlers_defaults(scene, calls):
    for name, command in COMMANDS.items():
        given = {it.name: {str: it.name, int: 3, bool: True}[it.type] for it in command.options}
        given |= {"thinking": THINKING_LEVELS[0]} if "thinking" in given else {}
        await slash(scene, name, **given)
        assert calls.pop() == (command, given)

        parameters = inspect.signature(command.handler).parameters
        if defaults := {it.name: parameters[it.name].default for it in command.options if not it.required}:
            await slash(scene, name, **{key: value for key, value in given.items() if key not in defaults})
            assert calls.pop() == (command, given | defaults)


async def test_each_autocomplete_asks_the_function_that_the_terminal_asks(scene, calls, monkeypatch):
    async def name_it(desk, approach, suggest, typed):
        return [Choice(suggest.__name__, suggest.__module__)]

    monkeypatch.setattr(Desk, "suggest", name_it)
    for name, slash_command in slash_commands(scene).items():
        hints = {it.name: it.hints for it in COMMANDS[name].options}
        for option in (it["name"] for it in slash_command["options"] if it.get("autocomplete")):
            suggest = hints[option].suggest
            offered = await scene.discord.autocomplete(name, **{option: ""})
            assert offered == {suggest.__name__: suggest.__module__}


async def test_the_thinking_levels_are_fixed_choices(scene, calls):
    options = {it["name"]: it for it in slash_commands(scene)["subagents spawn"]["options"]}
    assert [it["value"] for it in options["thinking"]["choices"]] == list(THINKING_LEVELS)


async def test_buttons_that_earlier_versions_posted_reach_their_handlers(scene, calls):
    released = "result retry resend continue stop log resume forget allow allow-task allow-site deny"
    for action in released.split():
        await (
            await scene.discord.click(message_with_button(scene, f"tw:{action}:task/1-a"), "Press")
        ).reply()
        assert calls == [(BUTTONS[action], {"subject": "task/1-a"})]
        calls.clear()


async def test_a_form_that_was_open_during_a_restart_is_taken(scene, calls):
    form = await scene.discord.click(message_with_button(scene, "tw:steer:1-a"), "Press")
    await scene.bot.stop()
    await scene.bot.start()

    await (await form.submit("Go north")).reply()
    assert calls == [(BUTTONS["steer"], {"subject": "1-a", "message": "Go north"})]


async def test_a_stranger_is_shown_no_form(scene, calls):
    card = message_with_button(scene, "tw:steer:1-a")
    pressed = await scene.discord.click(card, "Press", by=scene.discord.stranger)

    assert await pressed.reply("You cannot use this bot's commands")
    assert not pressed.modal
