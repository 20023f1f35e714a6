"""Turning the body of a request into a new or an edited message."""

from dataclasses import replace

from tests.harness.discord import limits
from tests.harness.discord.entities import snowflake, timestamp
from tests.harness.discord.messages import COMPONENTS_V2, LOADING, Message


def draft(state, channel, body, files):
    """A checked message of the bot's, not yet published."""
    fields = _fields(state, body, files, attached=[])
    message = Message(channel, state.bot, flags=body.get("flags") or 0, nonce=body.get("nonce"), **fields)
    limits.check_message(message)
    return message


def edit(state, message, body, files):
    fields = _fields(state, body, files, attached=message.attachments)
    # An edit cannot change who sees a message, nor take it back from components V2.
    fields["flags"] = message.flags & ~LOADING | (body.get("flags") or 0) & COMPONENTS_V2
    limits.check_message(replace(message, **fields))
    vars(message).update(fields, edited_timestamp=timestamp(snowflake()))
    state.announce_write("MESSAGE_UPDATE", message)
    return message


def with_default_mentions(body):
    """Interaction responses parse only users, unless told otherwise."""
    return {"allowed_mentions": {"parse": ["users"]}} | body


def _fields(state, body, files, attached):
    limits.check_uploads(files)
    fields = {name: body[name] or [] for name in ("embeds", "components") if name in body}
    if "content" in body:
        content = body["content"] or ""
        limits.at_most(2000, content, "content")
        fields["content"] = content.strip()
    if "attachments" in body:
        kept = {int(entry["id"]) for entry in body["attachments"] or []}
        attached = [attachment for attachment in attached if attachment.id in kept]
    fields["attachments"] = [*attached, *(state.attach(*file) for file in files)]
    # An edit that leaves the text alone mentions nobody anew.
    rewrites_text = "content" in body or "components" in body
    fields["allowed_mentions"] = body.get("allowed_mentions", None if rewrites_text else {"parse": []})
    return fields
