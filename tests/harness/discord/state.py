"""All that Discord knows, and the changes to it that the gateway announces."""

import re

from discord import ApplicationFlags, ChannelType, Permissions

from tests.harness.discord.entities import Channel, Role, User, permission_bits, snowflake
from tests.harness.discord.errors import Code, require
from tests.harness.discord.gateway import Gateway
from tests.harness.discord.messages import Attachment, component_texts

# What the invite link asks for, and what a new server gives everyone besides.
DEFAULT_PERMISSIONS = (
    "view_channel",
    "send_messages",
    "embed_links",
    "attach_files",
    "read_message_history",
    "create_public_threads",
    "send_messages_in_threads",
    "create_private_threads",
    "add_reactions",
)


class State:
    def __init__(self, changes):
        self.changes = changes
        self.gateway = Gateway(self)
        self.url = None
        self.token = "loopback-discord-token"
        self.other_tokens = set()  # further accounts, which all appear as the one bot user
        self.message_content_intent = True
        self.index_delays = []  # the `retry_after` of each search that is yet to get a 202
        self.nonce_window = 180.0

        self.guild_id = snowflake()
        self.other_guild_ids = set()  # known only to the REST API, with the same people and no roles
        self.bot = User("threadwright", bot=True)
        self.owner = User("owner")
        self.team = []  # when it has users, a team owns the application
        self.team_fields = {}  # by user id, for a member who is not an admin that has joined
        self.everyone = Role("@everyone", permission_bits(DEFAULT_PERMISSIONS), id=self.guild_id)
        self.bot_role = Role(self.bot.name, bot_id=self.bot.id)
        self.bot.roles.append(self.bot_role)

        self.users = {user.id: user for user in (self.bot, self.owner)}
        self.roles = {role.id: role for role in (self.everyone, self.bot_role)}
        self.channels = {}
        self.messages = []  # in order of arrival, deleted and ephemeral ones too
        self.attachments = {}
        self.nonces = {}
        self.commands = {}  # a guild id, or None for global -> {name: payload}
        self.interactions = {}  # by token

    @property
    def application_flags(self):
        return ApplicationFlags(gateway_message_content_limited=self.message_content_intent).value

    def guild_payload(self, guild_id=None):
        guild_id = guild_id or self.guild_id
        visible = [
            c for c in self.channels.values() if c.guild_id == guild_id and not (c.deleted or c.archived)
        ]
        everyone = self.everyone.payload() | {"id": str(guild_id)}
        return {
            "id": str(guild_id),
            "name": "Workshop",
            "owner_id": str(self.owner.id),
            "unavailable": False,
            "member_count": len(self.users),
            "members": [self.bot.member_payload()],
            "roles": [role.payload() for role in self.roles.values()]
            if guild_id == self.guild_id
            else [everyone],
            "channels": [channel.payload() for channel in visible if not channel.parent],
            "threads": [channel.payload() for channel in visible if channel.parent and self.sees(channel)],
        }

    # Permissions

    def permissions(self, channel):
        """The bot's permissions. A thread has its parent's."""
        permissions = Permissions(self.everyone.permissions | self.bot_role.permissions)
        for target in (self.everyone, self.bot):
            permissions.update(**(channel.parent or channel).overwrites.get(target, {}))
        return permissions

    def sees(self, channel):
        shut_out = channel.type is ChannelType.private_thread and self.bot not in channel.members
        return self.permissions(channel).view_channel and not shut_out

    def require_permission(self, channel, name):
        require(getattr(self.permissions(channel), name), Code.MISSING_PERMISSIONS)

    def censor(self, message, payload, has_content_intent):
        """Blank what the bot may not read without the Message Content intent."""
        exempt = message.author is self.bot or self.bot in message.pinged or message.channel.recipient
        if has_content_intent or exempt:
            return payload
        return payload | {"content": "", "embeds": [], "attachments": [], "components": []}

    # Channels

    def dm(self, user):
        for channel in self.channels.values():
            if channel.recipient is user:
                return channel
        channel = Channel(f"dm-{user.name}", ChannelType.private, recipient=user)
        self.channels[channel.id] = channel
        return channel

    def add_channel(self, channel):
        self.channels[channel.id] = channel
        self._announce(channel, "CREATE", newly_created=True)
        return channel

    def add_thread(self, parent, name, creator, *, private=False, starter=None):
        kind = ChannelType.private_thread if private else ChannelType.public_thread
        thread = Channel(name, kind, self.guild_id, parent, creator, members={creator, self.bot})
        if starter:
            thread.id = starter.id
        return self.add_channel(thread)

    def update_channel(self, channel, **fields):
        vars(channel).update(fields)
        self._announce(channel, "UPDATE")

    def delete_channel(self, channel):
        for doomed in self.channels.values():
            if channel in (doomed, doomed.parent):
                doomed.deleted = True
        self._announce(channel, "DELETE")

    def _announce(self, channel, verb, **extra):
        if not channel.parent:
            self.gateway.dispatch(f"CHANNEL_{verb}", channel.payload(), "guilds")
        elif self.sees(channel):
            self.gateway.dispatch(f"THREAD_{verb}", channel.payload() | extra, "guilds")

    # Messages

    def attach(self, filename, data):
        attachment = Attachment(filename, data, f"{self.url}/attachments")
        self.attachments[attachment.id] = attachment
        return attachment

    def publish(self, message):
        self.messages.append(message)
        if not message.ephemeral:
            if message.channel.archived:
                self.update_channel(message.channel, archived=False)
            message.channel.messages[message.id] = message
        self.announce_write("MESSAGE_CREATE", message)
        return message

    def announce_write(self, event, message):
        message.versions.append(message.text)
        message.pinged |= self._pinged_by(message)
        if not message.ephemeral and self.sees(message.channel):
            self.gateway.dispatch_message(event, message)
        self.changes.notify()

    def delete_message(self, message):
        channel = message.channel
        message.deleted = True
        if channel.messages.pop(message.id, None):
            payload = {"id": str(message.id), "channel_id": str(channel.id), **channel.guild_field()}
            intent = "guild_messages" if channel.guild_id else "dm_messages"
            self.gateway.dispatch("MESSAGE_DELETE", payload, intent)
        self.changes.notify()

    def _pinged_by(self, message):
        allowed = message.allowed_mentions
        if allowed is None:
            allowed = {"parse": ["users", "roles", "everyone"], "replied_user": True}
        parsed = allowed.get("parse", [])
        text = "\n".join([message.content, *component_texts(message.components)])
        pinged = set()
        for kind, pattern, known in (
            ("users", r"<@!?(\d+)>", self.users),
            ("roles", r"<@&(\d+)>", self.roles),
        ):
            permitted = known.keys() if kind in parsed else known.keys() & map(int, allowed.get(kind, []))
            pinged |= {known[found] for found in map(int, re.findall(pattern, text)) if found in permitted}
        if "everyone" in parsed and re.search(r"@(everyone|here)", text):
            pinged.add("everyone")
        if message.reply_to and allowed.get("replied_user"):
            pinged.add(message.reply_to.author)
        return pinged
