"""The loopback Discord as a test sees it: set the scene, act as people, read what the bot did."""

from contextlib import asynccontextmanager

from discord import ChannelType, InteractionType, MessageType

from tests.harness.discord.app import build_app
from tests.harness.discord.entities import Channel, Role, User, snowflake, timestamp
from tests.harness.discord.interactions import Interaction, button_data, command_data
from tests.harness.discord.messages import VOICE, VOICE_FILENAME, Message
from tests.harness.discord.state import State
from tests.harness.discord.traffic import ANY, Traffic
from tests.harness.launcher import discord_py_pointed_at
from tests.harness.loopback import serve
from tests.harness.waiting import PATIENCE, Changes, section


@asynccontextmanager
async def loopback_discord():
    """Serve a Discord, with this process's own discord.py pointed at it."""
    discord = LoopbackDiscord()
    async with serve(build_app(discord, discord.traffic)) as discord.url:
        with discord_py_pointed_at(discord.url):
            yield discord


class LoopbackDiscord(State):
    """One guild with #general, an owner, a member and a stranger.

    Unless told otherwise, the owner acts, in #general.
    """

    def __init__(self):
        super().__init__(Changes(self.report))
        self.traffic = Traffic(self)
        self.faults = self.traffic.faults
        self.member = self.add_user("member")
        self.stranger = self.add_user("stranger")
        self.general = self.add_text_channel("general")

    # Setting the scene

    def add_user(self, name, *, roles=(), bot=False):
        user = User(name, bot, list(roles))
        self.users[user.id] = user
        return user

    def add_role(self, name):
        role = Role(name)
        self.roles[role.id] = role
        self.gateway.dispatch("GUILD_ROLE_CREATE", {"guild_id": str(self.guild_id), "role": role.payload()})
        return role

    def add_text_channel(self, name, *, private=False):
        hidden = {self.everyone: {"view_channel": False}, self.bot: {"view_channel": True}} if private else {}
        return self.add_channel(Channel(name, ChannelType.text, self.guild_id, overwrites=hidden))

    def add_forum(self, name):
        return self.add_channel(Channel(name, ChannelType.forum, self.guild_id))

    def start_thread(self, name, parent=None, *, by=None, private=False, starter=None):
        parent = starter.channel if starter else parent or self.general
        return self.add_thread(parent, name, by or self.owner, private=private, starter=starter)

    def archive(self, thread, *, locked=False):
        self.update_channel(thread, archived=True, locked=locked)

    def set_permissions(self, channel, **permissions):
        """Allow or deny the bot something, by discord.py's name for it: `send_messages=False`."""
        assert channel.guild_id, "A DM has no permissions: set the user's accepts_dms"
        assert not channel.parent, "A thread has its parent's permissions"
        channel.overwrites.setdefault(self.bot, {}).update(permissions)
        self.update_channel(channel)

    def limit_writes(self, writes=5, seconds=5.0):
        """Limit each channel's sends, edits and deletions. Call it before the bot learns another limit."""
        self.traffic.write_limit = writes, seconds

    def limit_requests(self, per_second=50):
        self.traffic.request_limit = per_second

    def forget_nonces(self):
        self.nonces.clear()

    # Acting as people

    def say(self, text, channel=None, *, by=None, reply_to=None, files=None, kind=None, age=0.0):
        """Post a message. `files` maps names to bytes, and `age` backdates it by that many seconds."""
        channel = channel or (reply_to.channel if reply_to else self.general)
        message = Message(
            channel,
            by or channel.recipient or self.owner,
            text.strip(),
            attachments=[self.attach(*file) for file in (files or {}).items()],
            flags=VOICE if VOICE_FILENAME in (files or {}) else 0,
            type=kind or (MessageType.reply if reply_to else MessageType.default),
            reply_to=reply_to,
            id=snowflake(age),
        )
        return self.publish(message)

    def mention(self, text, channel=None, *, as_role=False, **details):
        """Say something to the bot, by its user or by the role that shares its name."""
        return self.say(f"{(self.bot_role if as_role else self.bot).mention} {text}", channel, **details)

    def say_in_dm(self, text, *, by=None, **details):
        return self.say(text, self.dm(by or self.owner), **details)

    def forward(self, original, channel):
        return self.publish(Message(channel, channel.recipient or self.owner, forwards=original))

    def edit_own(self, message, text, *, without_files=False):
        """Edit a message as its author."""
        message.content, message.edited_timestamp = text, timestamp(snowflake())
        message.attachments = [] if without_files else message.attachments
        self.announce_write("MESSAGE_UPDATE", message)

    def purge(self, *messages):
        """Delete several messages of a channel at once, as a moderator's tool does."""
        channel = messages[0].channel
        for message in messages:
            del channel.messages[message.id]
        payload = {
            "ids": [str(it.id) for it in messages],
            "channel_id": str(channel.id),
            **channel.guild_field(),
        }
        self.gateway.dispatch("MESSAGE_DELETE_BULK", payload, "guild_messages")

    def redeliver(self, message):
        """Send a message's event again, as Discord may."""
        self.gateway.dispatch_message("MESSAGE_CREATE", message)

    async def slash(self, command, channel=None, /, *, by=None, **options):
        """Run a command such as "subagents kill", and return its acknowledged Interaction."""
        return await self._run(InteractionType.application_command, command, channel, by, options)

    async def autocomplete(self, command, channel=None, /, *, by=None, **options):
        """Return the choices, as name -> value, for the last option given."""
        focused = list(options)[-1]
        return (await self._run(InteractionType.autocomplete, command, channel, by, options, focused)).choices

    async def click(self, message, label, *, by=None, index=0):
        """Press a button. `index` picks among several with the same label."""
        data, user = button_data(message, label, index), by or message.channel.recipient or self.owner
        return await Interaction(self, InteractionType.component, data, user, message.channel, message).send()

    async def _run(self, kind, command, channel, by, options, focused=None):
        channel = channel or self.general
        assert not channel.archived, "Commands cannot be used in an archived thread"
        name, *subcommands = command.split()

        def synced():
            return (self.commands.get(None, {}) | self.commands.get(str(channel.guild_id), {})).get(name)

        declared = await self.changes.until(synced, f"/{name} to be synced")
        data = command_data(declared, subcommands, options, focused)
        return await Interaction(self, kind, data, by or channel.recipient or self.owner, channel).send()

    # Reading what the bot did

    def posts(self, text="", channel=None):
        """The bot's messages that hold `text` and that others can now see, oldest first."""
        return [
            message
            for message in self.messages
            if message.author is self.bot
            and channel in (None, message.channel)
            and not (message.deleted or message.ephemeral or message.loading)
            and text in message.text
        ]

    def replies(self, text="", channel=None):
        """The posts without the live cards, which a real process adds if the machine is slow."""
        return [post for post in self.posts(text, channel) if "Log" not in post.buttons]

    def threads(self, name=""):
        return [
            each for each in self.channels.values() if each.parent and name in each.name and not each.deleted
        ]

    def calls(self, pattern=ANY, channel=None, containing=""):
        """The REST requests that match a pattern such as SEND, oldest first."""
        return [call for call in self.traffic.calls if call.matches(pattern, channel, containing)]

    async def wait_for_post(self, text="", channel=None, *, within=PATIENCE):
        return (await self.wait_for_posts(1, text, channel, within=within))[0]

    async def wait_for_posts(self, count, text="", channel=None, *, within=PATIENCE):
        def enough():
            return posts if len(posts := self.posts(text, channel)) >= count else None

        what = f"{count} post(s) with {text!r} in {channel or 'any channel'}"
        return await self.changes.until(enough, what, within)

    async def wait_for_thread(self, name="", *, within=PATIENCE):
        return (await self.changes.until(lambda: self.threads(name), f"a thread named {name!r}", within))[0]

    async def wait_for_call(self, pattern, channel=None, containing="", *, within=PATIENCE):
        """Wait until such a request has arrived. A fault may still be holding it."""
        calls = await self.changes.until(lambda: self.calls(pattern, channel, containing), pattern, within)
        return calls[0]

    async def until(self, probe, what="the condition", *, within=PATIENCE):
        """Return the first truthy `probe()`, looking again whenever anything happens on Discord."""
        return await self.changes.until(probe, what, within)

    def report(self):
        failed = (call for call in self.traffic.calls if call.status is None or call.status >= 400)
        failures = (f"{call.line} -> {call.status or 'unanswered'} {call.error}" for call in failed)
        return section("Discord messages", map(repr, self.messages)) + section("Failed requests", failures)
