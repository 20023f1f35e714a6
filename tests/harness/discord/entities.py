"""People, roles and channels, and how each looks on the wire."""

import itertools
import time
from dataclasses import dataclass, field

from discord import ChannelType, Permissions
from discord.utils import DISCORD_EPOCH, snowflake_time

_serial = itertools.count()
# Ids order messages, so their clock must never step back.
_EPOCH_OFFSET = time.time() - time.monotonic()


def snowflake(age=0.0):
    milliseconds = int((_EPOCH_OFFSET + time.monotonic() - age) * 1000) - DISCORD_EPOCH
    return milliseconds << 22 | next(_serial) % 2**22


def timestamp(snowflake_id):
    return snowflake_time(snowflake_id).isoformat()


def permission_bits(names):
    return Permissions(**dict.fromkeys(names, True)).value


@dataclass(eq=False)
class Role:
    name: str
    permissions: int = field(default=0, repr=False)
    bot_id: int | None = field(default=None, repr=False)
    id: int = field(default_factory=snowflake)

    @property
    def mention(self):
        return f"<@&{self.id}>"

    def payload(self):
        managed = {"managed": True, "tags": {"bot_id": str(self.bot_id)}} if self.bot_id else {}
        return {"id": str(self.id), "name": self.name, "permissions": str(self.permissions), **managed}


@dataclass(eq=False)
class User:
    name: str
    bot: bool = field(default=False, repr=False)
    roles: list[Role] = field(default_factory=list, repr=False)
    is_in_guild: bool = field(default=True, repr=False)
    accepts_dms: bool = field(default=True, repr=False)
    id: int = field(default_factory=snowflake)

    @property
    def mention(self):
        return f"<@{self.id}>"

    def payload(self):
        return {
            "id": str(self.id),
            "username": self.name,
            "discriminator": "0",
            "avatar": None,
            "bot": self.bot,
        }

    def member_payload(self):
        roles = [str(role.id) for role in self.roles]
        return {"user": self.payload(), "roles": roles, "joined_at": timestamp(self.id), "flags": 0}


@dataclass(eq=False, repr=False)
class Channel:
    """A text channel, a forum, a thread (it has a `parent`) or a DM (it has a `recipient`)."""

    name: str
    type: ChannelType
    guild_id: int | None = None
    parent: "Channel | None" = None
    creator: User | None = None
    recipient: User | None = None
    archived: bool = False
    locked: bool = False
    deleted: bool = False
    nsfw: bool = False
    auto_archive_duration: int = 1440
    overwrites: dict = field(default_factory=dict)  # a role or user -> {permission name: allowed}
    members: set = field(default_factory=set)  # who was added to a thread
    messages: dict = field(default_factory=dict)  # its history, by id
    typing: list = field(default_factory=list)  # monotonic times of the bot's typing calls
    id: int = field(default_factory=snowflake)

    def __repr__(self):
        return f"#{self.name}"

    @property
    def private(self):
        return self.type in (ChannelType.private, ChannelType.private_thread)

    def guild_field(self):
        return {"guild_id": str(self.guild_id)} if self.guild_id else {}

    def payload(self):
        last_message_id = str(max(self.messages)) if self.messages else None
        common = {"id": str(self.id), "type": self.type.value, "last_message_id": last_message_id}
        if self.recipient:
            return common | {"recipients": [self.recipient.payload()]}
        common |= {"name": self.name, **self.guild_field()}
        if self.parent:
            return common | self._thread_fields()
        overwrites = [_overwrite_payload(*entry) for entry in self.overwrites.items()]
        return common | {"position": 0, "nsfw": self.nsfw, "permission_overwrites": overwrites}

    def _thread_fields(self):
        return {
            "parent_id": str(self.parent.id),
            "owner_id": str(self.creator.id),
            "message_count": len(self.messages),
            "member_count": len(self.members),
            "thread_metadata": {
                "archived": self.archived,
                "locked": self.locked,
                "auto_archive_duration": self.auto_archive_duration,
                "archive_timestamp": timestamp(self.id),
                "create_timestamp": timestamp(self.id),
            },
        }


def _overwrite_payload(target, permissions):
    return {
        "id": str(target.id),
        "type": int(isinstance(target, User)),
        "allow": str(permission_bits(name for name, allowed in permissions.items() if allowed)),
        "deny": str(permission_bits(name for name, allowed in permissions.items() if not allowed)),
    }
