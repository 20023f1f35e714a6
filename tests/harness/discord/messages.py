"""A message: what it shows, what it used to show, and how it looks on the wire."""

import mimetypes
import time
from dataclasses import dataclass, field

from discord import ComponentType, MessageFlags, MessageType

from tests.harness.discord.entities import Channel, User, snowflake, timestamp

EPHEMERAL = MessageFlags.ephemeral.flag
LOADING = MessageFlags.loading.flag
COMPONENTS_V2 = MessageFlags.components_v2.flag
VOICE = MessageFlags.voice.flag


def walk_components(components):
    for component in components:
        yield component
        yield from walk_components(component.get("components", []))
        yield from walk_components(component[key] for key in ("accessory", "component") if key in component)


def component_texts(components):
    return [component["content"] for component in walk_components(components) if "content" in component]


def embed_texts(embed):
    """Yield each text of an embed with the name of its place."""
    yield "title", embed.get("title", "")
    yield "author", embed.get("author", {}).get("name", "")
    yield "description", embed.get("description", "")
    for entry in embed.get("fields", []):
        yield "field name", entry["name"]
        yield "field value", entry["value"]
    yield "footer", embed.get("footer", {}).get("text", "")


VOICE_FILENAME = "voice-message.ogg"  # as Discord's clients name it


@dataclass
class Attachment:
    filename: str
    data: bytes = field(repr=False)
    cdn_url: str = field(repr=False)
    id: int = field(default_factory=snowflake)

    def payload(self):
        url = f"{self.cdn_url}/{self.id}"
        return {
            "id": str(self.id),
            "filename": self.filename,
            "size": len(self.data),
            "url": url,
            "proxy_url": url,
            "content_type": mimetypes.guess_type(self.filename)[0],
            **({"duration_secs": 4.0, "waveform": "AAAA"} if self.filename == VOICE_FILENAME else {}),
        }


@dataclass(eq=False, repr=False)
class Message:
    channel: Channel
    author: User
    content: str = ""
    embeds: list = field(default_factory=list)
    components: list = field(default_factory=list)
    attachments: list = field(default_factory=list)
    flags: int = 0
    type: MessageType = MessageType.default
    reply_to: "Message | None" = None
    forwards: "Message | None" = None
    nonce: str | None = None
    allowed_mentions: dict | None = None  # as given with the latest write
    pinged: set = field(default_factory=set)  # users, roles and "everyone", over all writes
    reactions: list = field(default_factory=list)
    versions: list = field(default_factory=list)  # every text it has shown, oldest first
    deleted: bool = False
    pinned: bool = False
    at: float = field(default_factory=time.monotonic)
    edited_timestamp: str | None = None
    id: int = field(default_factory=snowflake)

    def __repr__(self):
        marks = [name for name in ("ephemeral", "loading", "deleted") if getattr(self, name)]
        extras = "".join(f" [{extra}]" for extra in (*self.buttons, *self.files, *marks))
        return f"{self.channel} {self.author.name}: {self.text[:400]!r}{extras}"

    @property
    def text(self):
        """All that a reader sees: the content, embeds and text components."""
        embedded = (text for embed in self.embeds for _, text in embed_texts(embed))
        return "\n".join(filter(None, [self.content, *embedded, *component_texts(self.components)]))

    @property
    def buttons(self):
        """Button payloads by label. Of several with one label, the first."""
        return {button.get("label"): button for button in reversed(self.all_buttons)}

    @property
    def all_buttons(self):
        components = walk_components(self.components)
        return [component for component in components if component["type"] == ComponentType.button.value]

    @property
    def files(self):
        return {attachment.filename: attachment.data for attachment in self.attachments}

    @property
    def ephemeral(self):
        return bool(self.flags & EPHEMERAL)

    @property
    def loading(self):
        """Whether this is still the "thinking" placeholder of a deferred interaction."""
        return bool(self.flags & LOADING)

    def payload(self, *, nested=False):
        """The stored form, which has neither nonce nor member."""
        roles = [target for target in self.pinged if target != "everyone" and not isinstance(target, User)]
        payload = {
            "id": str(self.id),
            "channel_id": str(self.channel.id),
            "author": self.author.payload(),
            "type": self.type.value,
            "content": self.content,
            "embeds": self.embeds,
            "components": self.components,
            "attachments": [attachment.payload() for attachment in self.attachments],
            "flags": self.flags,
            "timestamp": timestamp(self.id),
            "edited_timestamp": self.edited_timestamp,
            "mentions": [target.payload() for target in self.pinged if isinstance(target, User)],
            "mention_roles": [str(role.id) for role in roles],
            "mention_everyone": "everyone" in self.pinged,
        }
        if original := self.reply_to:
            reference = {"message_id": str(original.id), "channel_id": str(original.channel.id)}
            payload["message_reference"] = reference | original.channel.guild_field()
            if not nested:
                payload["referenced_message"] = None if original.deleted else original.payload(nested=True)
        if original := self.forwards:
            reference = {"type": 1, "message_id": str(original.id), "channel_id": str(original.channel.id)}
            snapshot = {name: value for name, value in original.payload().items() if name != "author"}
            payload |= {"message_reference": reference, "message_snapshots": [{"message": snapshot}]}
        return payload

    def fresh_payload(self):
        """The form in the answer to a send."""
        return self.payload() | ({"nonce": self.nonce} if self.nonce else {})

    def event_payload(self):
        member = {"member": self.author.member_payload()} if self.channel.guild_id else {}
        return self.fresh_payload() | self.channel.guild_field() | member
