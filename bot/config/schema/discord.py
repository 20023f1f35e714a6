"""`channels.discord`: the accounts, and who is heard where."""

from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, ConfigDict, Field, SecretStr, StrictBool

from bot.config.schema.agents import AgentId
from bot.config.schema.base import Name, Positive, Range, Secret, Section, flattened, renamed, section
from bot.config.schema.conversation import Streaming, ThreadBindings
from bot.config.schema.ids import ANY, ChannelId, DistinctKeys, GuildId, OwnerId, RoleId, UserId
from bot.config.schema.outbound import Outbound
from bot.config.schema.tools import RulesBySender, ToolRules
from bot.core.routes import Route

# An empty list on a channel must not lift its server's restriction.
EmptyInherits = AfterValidator(lambda ids: ids or None)
MOST_HISTORY = 100  # messages: Discord gives no more for one request
AccountId = AgentId  # both are parts of session keys


def proxy_url(written: str) -> str:
    """Return a proxy's address with its scheme. Raises `ValueError` without quoting the password."""
    url = written if "://" in written else f"http://{written}"
    try:
        parts = urlsplit(url)
        is_valid = (
            parts.hostname
            and parts.port != 0
            and not (parts.path.strip("/") or parts.query or parts.fragment)
        )
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ValueError("must be like http://host:3128; in a password, write / as %2F, ? as %3F, # as %23")
    if parts.scheme not in ("http", "https"):
        raise ValueError("must be an http:// or https:// proxy; SOCKS is not supported")
    return url


def _checked_proxy(proxy: SecretStr | None) -> SecretStr | None:
    return SecretStr(proxy_url(proxy.get_secret_value())) if proxy else None


class GuildChannel(Section):
    """None stands for the server's setting."""

    enabled: StrictBool = True
    require_mention: StrictBool | None = None
    ignore_other_mentions: StrictBool | None = None
    auto_thread: StrictBool | None = None
    users: Annotated[tuple[UserId, ...] | None, EmptyInherits] = None
    roles: Annotated[tuple[RoleId, ...] | None, EmptyInherits] = None
    tools: ToolRules | None = None
    tools_by_sender: RulesBySender | None = None
    system_prompt: str | None = None
    skills: tuple[Name, ...] | None = None

    @classmethod
    def respell(cls, written: dict[str, Any]) -> dict[str, Any]:
        return renamed(written, {"allow": "enabled"})


class Guild(Section):
    """Without `users` and `roles` every member is heard, and without `channels` in every channel."""

    require_mention: StrictBool = True
    ignore_other_mentions: StrictBool = False
    auto_thread: StrictBool = False
    users: tuple[UserId, ...] = ()
    roles: tuple[RoleId, ...] = ()
    tools: ToolRules = section()
    tools_by_sender: RulesBySender = Field(default_factory=dict)
    channels: Annotated[dict[ChannelId, GuildChannel], DistinctKeys] = Field(default_factory=dict)


class ExecApprovals(Section):
    enabled: Literal[False, True, "auto"] = True
    approvers: tuple[OwnerId, ...] = ()  # besides the owners
    target: Literal["channel", "dm", "both"] = "channel"


class Actions(Section):
    """What an agent's tools may do through an account."""

    messages: StrictBool = True  # posting with `message`, and reading history and links
    pins: StrictBool = True
    search: StrictBool = True


class Account(Section):
    enabled: StrictBool = True
    token: Secret = None
    proxy: Annotated[Secret, AfterValidator(_checked_proxy)] = None
    dm_policy: Literal["pairing", "allowlist", "open", "disabled"] = "pairing"
    allow_from: tuple[UserId, ...] = ()
    group_policy: Literal["allowlist", "open", "disabled"] = "allowlist"
    allow_bots: Literal[False, True, "mentions"] = False
    history_limit: Annotated[int, Range(0, MOST_HISTORY)] = 20
    text_chunk_limit: Annotated[int, Range(100, 2000)] = 2000
    max_lines_per_message: Positive | None = None
    reply_to_mode: Literal["off", "first", "all", "batched"] = "off"  # messages are never batched here
    streaming: Streaming = section()
    thread_bindings: ThreadBindings = section()
    exec_approvals: ExecApprovals = section()
    actions: Actions = section()
    guilds: Annotated[dict[GuildId, Guild], DistinctKeys] = Field(default_factory=dict)

    @classmethod
    def respell(cls, written: dict[str, Any]) -> dict[str, Any]:
        current = renamed(flattened(written, "dm"), {"dm.policy": "dmPolicy", "dm.allowFrom": "allowFrom"})
        if isinstance(mode := current.pop("streamMode", current.get("streaming")), bool | str):
            current["streaming"] = {"mode": mode if isinstance(mode, str) else "partial" if mode else "off"}
        match current.pop("dm.enabled", True):
            case True:
                return current
            case False:
                return current | {"dmPolicy": "disabled"}
        raise ValueError("dm.enabled must be true or false")

    @property
    def proxy_address(self) -> str | None:
        """The proxy's URL, with its password."""
        return self.proxy.get_secret_value() if self.proxy else None

    @property
    def is_open_to_any_server(self) -> bool:
        """Once `guilds` lists a server, unlisted ones stay out under every policy, as in OpenClaw."""
        return self.group_policy == "open" and not self.guilds

    def rules_for(self, route: Route) -> tuple[Guild | None, GuildChannel | None]:
        """The entries of a place's server and channel. A thread without its own follows its channel."""
        guild = None if route.is_direct else self.guilds.get(route.guild) or self.guilds.get(ANY)
        listed = guild.channels if guild else {}
        return guild, listed.get(route.target) or listed.get(route.parent) or listed.get(ANY)


class Discord(Account):
    """Its own settings are those that each account starts from."""

    accounts: Annotated[dict[AccountId, Account], DistinctKeys] = Field(default_factory=dict)
    default_account: AccountId | None = None


class Channels(Section):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Outbound]

    discord: Discord = section()

    @property
    def others(self) -> dict[str, Outbound]:
        return self.__pydantic_extra__

    def outbound(self, name: str) -> Outbound | None:
        """If that service is switched on, and has something to send with."""
        found = next((it for key, it in self.others.items() if key.lower() == name), None)
        return found if found and found.enabled and (found.url or found.bot_token) else None
