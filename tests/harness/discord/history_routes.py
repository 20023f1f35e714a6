"""The REST routes for pins, a thread's members, and searching the guild."""

from tests.harness.discord import limits
from tests.harness.discord.channel_routes import find_channel, stored_payload
from tests.harness.discord.entities import timestamp
from tests.harness.discord.errors import Code, require
from tests.harness.loopback import json_response


def list_pins(state, call):
    channel, limit = find_channel(state, call), int(call.query.get("limit", 50))
    limits.valid(1 <= limit <= 50, "limit must be between 1 and 50")
    pinned = [it for it in reversed(channel.messages.values()) if it.pinned]
    older = [it for it in pinned if timestamp(it.id) < call.query.get("before", "9999")]
    if not state.permissions(channel).read_message_history:
        older = []
    items = [{"pinned_at": timestamp(it.id), "message": stored_payload(state, it)} for it in older[:limit]]
    return {"items": items, "has_more": len(older) > limit}


def get_thread_member(state, call):
    thread, user = find_channel(state, call), state.users.get(int(call.params["user"]))
    require(user in thread.members, Code.UNKNOWN_MEMBER)
    return {"id": str(thread.id), "user_id": str(user.id), "join_timestamp": timestamp(thread.id), "flags": 0}


def search(state, call):
    """Searches all that the bot can read, newest first. A channel stands for its threads too."""
    require(state.message_content_intent, Code.MISSING_ACCESS)
    if state.index_delays:
        body = {"message": "Index not yet available. Try again later", "code": 110000, "documents_indexed": 0}
        return json_response(body | {"retry_after": state.index_delays.pop(0)}, 202)
    query = call.query
    offset, limit = int(query.get("offset", 0)), int(query.get("limit", 25))
    limits.valid(1 <= limit <= 25 and 0 <= offset <= 9975, "limit or offset is out of range")
    wanted = set(map(int, query.getall("channel_id", ())))

    def is_searched(place):
        channel = place.parent or place
        return (
            place.guild_id
            and state.sees(place)
            and state.permissions(place).read_message_history
            and (not wanted or wanted & {place.id, channel.id})
            and (not channel.nsfw or query.get("include_nsfw") == "true")
        )

    found = [
        message
        for place in filter(is_searched, state.channels.values())
        for message in place.messages.values()
        if set(query.get("content", "").lower().split()) <= set(message.text.lower().split())
        and query.get("author_id") in (None, str(message.author.id))
        and int(query.get("min_id", 0)) < message.id < int(query.get("max_id", 2**63))
    ]
    page = sorted(found, key=lambda it: -it.id)[offset : offset + limit]
    return {
        "messages": [[it.payload() | {"hit": True}] for it in page],
        "threads": [it.payload() for it in {it.channel for it in page} if it.parent],
        "total_results": len(found),
        "doing_deep_historical_index": False,
    }


ROUTES = {
    "GET /channels/{channel}/messages/pins": list_pins,
    "GET /channels/{channel}/thread-members/{user}": get_thread_member,
    "GET /guilds/{guild}/messages/search": search,
}
