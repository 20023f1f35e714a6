"""The REST routes under /channels: messages, typing, reactions and threads."""

import time

from discord import ChannelType, MessageType

from tests.harness.discord import limits, writing
from tests.harness.discord.errors import Code, require

ARCHIVE_DURATIONS = (60, 1440, 4320, 10080)


def find_channel(state, call):
    channel = state.channels.get(int(call.params["channel"]))
    require(channel and not channel.deleted, Code.UNKNOWN_CHANNEL)
    require(state.sees(channel), Code.MISSING_ACCESS)
    return channel


def find_message(state, call):
    message = find_channel(state, call).messages.get(int(call.params["message"]))
    require(message, Code.UNKNOWN_MESSAGE)
    return message


def require_unlocked(state, channel):
    require(not channel.locked or state.permissions(channel).manage_threads, Code.THREAD_LOCKED)


def require_writable(state, channel):
    require(channel.type is not ChannelType.forum, Code.NOT_A_TEXT_CHANNEL)
    require(not channel.recipient or channel.recipient.accepts_dms, Code.CANNOT_MESSAGE_USER)
    state.require_permission(channel, "send_messages_in_threads" if channel.parent else "send_messages")
    require_unlocked(state, channel)


def stored_payload(state, message):
    payload = state.censor(message, message.payload(), state.message_content_intent)
    thread = state.channels.get(message.id)
    return payload | ({"thread": thread.payload()} if thread and not thread.deleted else {})


# Messages


def send_message(state, call):
    channel = find_channel(state, call)
    require_writable(state, channel)
    earlier = state.nonces.get(call.body.get("nonce")) if call.body.get("enforce_nonce") else None
    if earlier and time.monotonic() - earlier.at < state.nonce_window:
        require(not earlier.deleted, Code.UNKNOWN_MESSAGE)
        return earlier.fresh_payload()
    message = writing.draft(state, channel, call.body, call.files)
    if message.attachments:
        state.require_permission(channel, "attach_files")
    if message.embeds:
        state.require_permission(channel, "embed_links")
    if reference := call.body.get("message_reference"):
        _make_reply(state, message, reference)
    if message.nonce:
        state.nonces[message.nonce] = message
    return state.publish(message).fresh_payload()


def _make_reply(state, message, reference):
    state.require_permission(message.channel, "read_message_history")
    if original := message.channel.messages.get(int(reference["message_id"])):
        message.reply_to, message.type = original, MessageType.reply
    else:
        limits.valid(not reference.get("fail_if_not_exists", True), "message_reference: Unknown message")


def edit_message(state, call):
    message = find_message(state, call)
    require(message.author is state.bot, Code.NOT_THE_AUTHOR)
    require(not message.channel.archived, Code.THREAD_ARCHIVED)
    require_unlocked(state, message.channel)
    if call.files:
        state.require_permission(message.channel, "attach_files")
    return writing.edit(state, message, call.body, call.files).payload()


def delete_message(state, call):
    message = find_message(state, call)
    if message.author is not state.bot:
        state.require_permission(message.channel, "manage_messages")
    state.delete_message(message)


def get_message(state, call):
    message = find_message(state, call)
    require(state.permissions(message.channel).read_message_history, Code.MISSING_ACCESS)
    return stored_payload(state, message)


def get_history(state, call):
    channel = find_channel(state, call)
    limit = int(call.query.get("limit", 50))
    limits.valid(1 <= limit <= 100, "limit must be between 1 and 100")
    if not state.permissions(channel).read_message_history:
        return []
    page = _page(sorted(channel.messages), call.query, limit)
    # Newest first, whichever way the client is paging.
    return [stored_payload(state, channel.messages[message_id]) for message_id in reversed(page)]


def _page(ids, query, limit):
    if "around" in query:
        start = max(sum(each < int(query["around"]) for each in ids) - limit // 2, 0)
        return ids[start : start + limit]
    if "after" in query:
        return [each for each in ids if each > int(query["after"])][:limit]
    if "before" in query:
        return [each for each in ids if each < int(query["before"])][-limit:]
    return ids[-limit:]


def show_typing(state, call):
    channel = find_channel(state, call)
    require_writable(state, channel)
    channel.typing.append(call.at)


def add_reaction(state, call):
    message = find_message(state, call)
    state.require_permission(message.channel, "add_reactions")
    require(not message.channel.archived, Code.THREAD_ARCHIVED)
    if call.params["emoji"] not in message.reactions:
        message.reactions.append(call.params["emoji"])


def remove_reaction(state, call):
    message = find_message(state, call)
    message.reactions = [emoji for emoji in message.reactions if emoji != call.params["emoji"]]


# Channels and threads


def get_channel(state, call):
    return find_channel(state, call).payload()


def edit_thread(state, call):
    thread = find_channel(state, call)
    require(thread.parent, Code.MISSING_PERMISSIONS)
    editable = ("name", "archived", "locked", "auto_archive_duration")
    fields = {name: call.body[name] for name in editable if name in call.body}
    require_unlocked(state, thread)
    require(not thread.archived or fields.get("archived") is False, Code.THREAD_ARCHIVED)
    only_reopens = fields == {"archived": False}
    if fields.get("locked") or not (thread.creator is state.bot or only_reopens):
        state.require_permission(thread, "manage_threads")
    _check_thread({"name": thread.name} | fields)
    state.update_channel(thread, **fields)
    return thread.payload()


def delete_channel(state, call):
    channel = find_channel(state, call)
    state.require_permission(channel, "manage_threads" if channel.parent else "manage_channels")
    state.delete_channel(channel)
    return channel.payload()


def start_thread_from_message(state, call):
    starter = find_message(state, call)
    require(starter.channel.type is ChannelType.text, Code.WRONG_CHANNEL_TYPE)
    state.require_permission(starter.channel, "create_public_threads")
    require(starter.id not in state.channels, Code.THREAD_ALREADY_CREATED)
    return _add_thread(state, starter.channel, call.body, starter=starter).payload()


def start_thread(state, call):
    parent = find_channel(state, call)
    if parent.type is ChannelType.forum:
        return _start_forum_post(state, parent, call)
    require(parent.type is ChannelType.text, Code.WRONG_CHANNEL_TYPE)
    private = call.body.get("type") != ChannelType.public_thread.value
    state.require_permission(parent, "create_private_threads" if private else "create_public_threads")
    return _add_thread(state, parent, call.body, private=private).payload()


def _start_forum_post(state, forum, call):
    state.require_permission(forum, "send_messages")
    limits.valid("message" in call.body, "message is required")
    opener = writing.draft(state, forum, call.body["message"], call.files)
    opener.channel = _add_thread(state, forum, call.body, starter=opener)
    state.publish(opener)
    return opener.channel.payload() | {"message": opener.payload()}


def _add_thread(state, parent, body, **kind):
    _check_thread(body)
    thread = state.add_thread(parent, body["name"], state.bot, **kind)
    thread.auto_archive_duration = body.get("auto_archive_duration") or thread.auto_archive_duration
    return thread


def _check_thread(body):
    limits.sized(100, body["name"].strip(), "name")
    duration = body.get("auto_archive_duration")
    limits.valid(duration is None or duration in ARCHIVE_DURATIONS, "auto_archive_duration is not offered")


def add_thread_member(state, call):
    thread = find_channel(state, call)
    require(not thread.archived, Code.THREAD_ARCHIVED)
    user = state.bot if call.params["user"] == "@me" else state.users.get(int(call.params["user"]))
    require(user, Code.UNKNOWN_MEMBER)
    thread.members.add(user)


def list_archived_threads(state, call):
    parent, private = find_channel(state, call), call.params["kind"] == "private"
    state.require_permission(parent, "manage_threads" if private else "read_message_history")
    threads = [
        thread.payload()
        for thread in reversed(state.channels.values())
        if thread.parent is parent and thread.archived and thread.private == private and not thread.deleted
    ]
    before, limit = call.query.get("before", "9999"), int(call.query.get("limit", 50))
    older = [it for it in threads if it["thread_metadata"]["archive_timestamp"] < before]
    return {"threads": older[:limit], "members": [], "has_more": len(older) > limit}


ROUTES = {
    "GET /channels/{channel}": get_channel,
    "PATCH /channels/{channel}": edit_thread,
    "DELETE /channels/{channel}": delete_channel,
    "POST /channels/{channel}/typing": show_typing,
    "GET /channels/{channel}/messages": get_history,
    "POST /channels/{channel}/messages": send_message,
    "GET /channels/{channel}/messages/{message}": get_message,
    "PATCH /channels/{channel}/messages/{message}": edit_message,
    "DELETE /channels/{channel}/messages/{message}": delete_message,
    "PUT /channels/{channel}/messages/{message}/reactions/{emoji}/@me": add_reaction,
    "DELETE /channels/{channel}/messages/{message}/reactions/{emoji}/@me": remove_reaction,
    "POST /channels/{channel}/messages/{message}/threads": start_thread_from_message,
    "POST /channels/{channel}/threads": start_thread,
    "GET /channels/{channel}/threads/archived/{kind}": list_archived_threads,
    "PUT /channels/{channel}/thread-members/{user}": add_thread_member,
    "POST /channels/{channel}/thread-members/{user}": add_thread_member,
}
