"""Interactions from the person's side: what their client sends, and what they get back."""

import secrets
import time

from discord import AppCommandOptionType, ComponentType, InteractionType

from tests.harness.discord.entities import snowflake
from tests.harness.discord.limits import MAX_FILE_BYTES
from tests.harness.discord.messages import walk_components
from tests.harness.waiting import PATIENCE

DEADLINE_SECONDS = 3.0
NESTING = (AppCommandOptionType.subcommand.value, AppCommandOptionType.subcommand_group.value)


class Interaction:
    def __init__(self, state, kind, data, user, channel, source=None):
        self.id = snowflake()
        self.token = secrets.token_hex(16)
        self.kind = kind
        self.data = data
        self.user = user
        self.channel = channel
        self.source = source  # the message whose button began this
        self.at = None
        self.acknowledged_at = None
        self.response_type = None
        self.original = None  # the message that "@original" names
        self.messages = []  # all that it posted or edited
        self.choices = None
        self.modal = None
        self._state = state

    async def send(self):
        """Deliver this to the bot, and fail unless it is acknowledged before Discord's deadline."""
        state = self._state
        await state.gateway.wait_until_connected()
        self.at = time.monotonic()
        state.interactions[self.token] = self
        state.gateway.dispatch("INTERACTION_CREATE", self._payload())
        what = f"the bot to acknowledge {self.data.get('name') or self.data['custom_id']!r}"
        await state.changes.until(lambda: self.response_type, what, DEADLINE_SECONDS)
        return self

    async def reply(self, text="", *, within=PATIENCE):
        """Wait for an answer that holds `text`. The placeholder of a defer does not count."""

        def answer():
            return next((each for each in self.messages if not each.loading and text in each.text), None)

        return await self._state.changes.until(answer, f"an interaction reply with {text!r}", within)

    async def submit(self, *values):
        """Fill the text inputs of the modal that this opened, in order, and submit it."""
        assert self.modal, f"The bot opened no modal. It answered {self.messages}."
        components = walk_components(self.modal["components"])
        inputs = [each for each in components if each["type"] == ComponentType.text_input.value]
        filled = [
            {"type": each["type"], "custom_id": each["custom_id"], "value": value}
            for each, value in zip(inputs, values, strict=True)
        ]
        rows = [{"type": ComponentType.action_row.value, "components": [each]} for each in filled]
        data = {"custom_id": self.modal["custom_id"], "components": rows}
        kind = InteractionType.modal_submit
        return await Interaction(self._state, kind, data, self.user, self.channel, self.source).send()

    def _payload(self):
        payload = {
            "id": str(self.id),
            "application_id": str(self._state.bot.id),
            "type": self.kind.value,
            "token": self.token,
            "version": 1,
            "data": self.data,
            "channel_id": str(self.channel.id),
            "channel": self.channel.payload(),
            "app_permissions": str(self._state.permissions(self.channel).value),
            "attachment_size_limit": MAX_FILE_BYTES,
        }
        if self.source:
            payload["message"] = self.source.payload()
        if self.channel.recipient:
            return payload | {"context": 1, "user": self.user.payload()}
        member = self.user.member_payload() | {"permissions": str(self._state.everyone.permissions)}
        return payload | {"context": 0, "member": member, **self.channel.guild_field()}


def command_data(command, subcommands, values, focused=None):
    """The data of a slash command. Input that Discord's client would not let a person send fails here."""
    options = _options(command, subcommands, values, focused)
    scope = {"guild_id": command["guild_id"]} if command["guild_id"] else {}
    return {"id": command["id"], "name": command["name"], "type": 1, "options": options, **scope}


def _options(command, subcommands, values, focused):
    declared = {option["name"]: option for option in command.get("options", [])}
    for name in subcommands[:1] or values:
        assert name in declared, f"{command['name']} has no {name!r}, only {list(declared)}"
    if subcommands:
        inner = declared[subcommands[0]]
        options = _options(inner, subcommands[1:], values, focused)
        return [{"name": inner["name"], "type": inner["type"], "options": options}]
    for name, option in declared.items():
        assert option["type"] not in NESTING, f"{command['name']} needs a subcommand"
        assert focused or name in values or not option.get("required"), f"{command['name']} needs {name!r}"
    assert not focused or declared[focused].get("autocomplete"), f"{focused!r} does not autocomplete"
    return [
        {"name": name, "type": declared[name]["type"], "value": value, "focused": name == focused}
        for name, value in values.items()
    ]


def button_data(message, label, index):
    buttons = [button for button in message.all_buttons if button.get("label") == label]
    assert index < len(buttons), f"No {label!r} button on {message}"
    button = buttons[index]
    assert "custom_id" in button, f"{label!r} is a link"
    assert not button.get("disabled"), f"{label!r} is disabled"
    return {"component_type": button["type"], "custom_id": button["custom_id"]}
