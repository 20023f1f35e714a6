"""The REST routes with which the bot answers an interaction."""

import time

from discord import InteractionResponseType as Response
from discord import InteractionType

from tests.harness.discord import limits, writing
from tests.harness.discord.errors import Code, require
from tests.harness.discord.interactions import DEADLINE_SECONDS
from tests.harness.discord.messages import EPHEMERAL, LOADING, Message


def acknowledge(state, call):
    interaction = state.interactions.get(call.params["token"])
    require(interaction, Code.UNKNOWN_INTERACTION)
    require(not interaction.response_type, Code.ALREADY_ACKNOWLEDGED)
    require(time.monotonic() - interaction.at <= DEADLINE_SECONDS, Code.UNKNOWN_INTERACTION)
    response_type = Response(call.body["type"])
    _respond(state, interaction, response_type, call.body.get("data") or {}, call.files)
    interaction.response_type, interaction.acknowledged_at = response_type, time.monotonic()

    summary = {"id": str(interaction.id), "type": interaction.kind.value}
    resource = {"type": response_type.value}
    if message := interaction.original:
        resource["message"] = message.payload()
        summary |= {
            "response_message_id": str(message.id),
            "response_message_loading": message.loading,
            "response_message_ephemeral": message.ephemeral,
        }
    return {"interaction": summary, "resource": resource}


def _respond(state, interaction, response_type, data, files):
    is_autocomplete = interaction.kind is InteractionType.autocomplete
    limits.valid(is_autocomplete == (response_type is Response.autocomplete_result), "wrong response type")
    match response_type:
        case Response.channel_message:
            interaction.original = _post(state, interaction, data, files)
        case Response.deferred_channel_message:
            flags = LOADING | data.get("flags", 0) & EPHEMERAL
            interaction.original = state.publish(Message(interaction.channel, state.bot, flags=flags))
        case Response.deferred_message_update:
            limits.valid(interaction.source, "there is no message to update")
            interaction.original = interaction.source
        case Response.message_update:
            limits.valid(interaction.source, "there is no message to update")
            interaction.original = _edit(state, interaction, interaction.source, data, files)
        case Response.autocomplete_result:
            limits.check_choices(data["choices"])
            interaction.choices = {choice["name"]: choice["value"] for choice in data["choices"]}
        case Response.modal:
            limits.valid(interaction.kind is not InteractionType.modal_submit, "a modal cannot open another")
            limits.check_modal(data)
            interaction.modal = data


def follow_up(state, call):
    interaction = _acknowledged(state, call)
    original = interaction.original
    if original and original.loading and not original.deleted:
        # The first follow-up takes the placeholder's place, and so its audience.
        return _edit(state, interaction, original, call.body, call.files).payload()
    return _post(state, interaction, call.body, call.files).payload()


def get_response(state, call):
    return _find_response(state, call).payload()


def edit_response(state, call):
    message = _find_response(state, call)
    return _edit(state, _acknowledged(state, call), message, call.body, call.files).payload()


def delete_response(state, call):
    state.delete_message(_find_response(state, call))


def _post(state, interaction, body, files):
    message = writing.draft(state, interaction.channel, writing.with_default_mentions(body), files)
    interaction.messages.append(message)
    return state.publish(message)


def _edit(state, interaction, message, body, files):
    writing.edit(state, message, writing.with_default_mentions(body), files)
    if message not in interaction.messages:
        interaction.messages.append(message)
    return message


def _acknowledged(state, call):
    interaction = state.interactions.get(call.params["token"])
    require(interaction and interaction.response_type, Code.UNKNOWN_WEBHOOK)
    return interaction


def _find_response(state, call):
    interaction = _acknowledged(state, call)
    known = {"@original": interaction.original} | {str(each.id): each for each in interaction.messages}
    message = known.get(call.params["message"])
    require(message and not message.deleted, Code.UNKNOWN_MESSAGE)
    return message


ROUTES = {
    "POST /interactions/{interaction}/{token}/callback": acknowledge,
    "POST /webhooks/{application}/{token}": follow_up,
    "GET /webhooks/{application}/{token}/messages/{message}": get_response,
    "PATCH /webhooks/{application}/{token}/messages/{message}": edit_response,
    "DELETE /webhooks/{application}/{token}/messages/{message}": delete_response,
}
