"""Discord's policy, read from `channels.discord`. Workers use it too, so it does not import discord.py."""

from bot.channels.discord import access
from bot.config.channels import ChannelPolicy, Speaker, Viewers
from bot.config.config import Config
from bot.config.schema.base import overlaid
from bot.config.schema.conversation import ThreadBindings
from bot.core.routes import DISCORD, Route, asker_on
from bot.core.splitting import split_message
from bot.core.tables import align_tables

_ACTION_SWITCHES = {"send": "messages", "read": "messages", "search": "search", "list-pins": "pins"}


class DiscordPolicy(ChannelPolicy):
    """The settings of a place's account, narrowed by those of its server and its channel."""

    can_edit = True
    has_threads = True

    def __init__(self, config: Config, route: Route) -> None:
        super().__init__(config, route)
        self._account = account = config.account(route.account)
        self._guild, self._channel = guild, channel = account.rules_for(route)
        self.streams = account.streaming.mode != "off"
        self.reply_mode = account.reply_to_mode
        self.allows_bots = bool(account.allow_bots)
        self.approval_target = account.exec_approvals.target
        if guild:
            self.tool_rules = [("this server's rules", guild.tools)]
            self.tool_rules_by_sender = [guild.tools_by_sender]
        if channel:
            self.system_prompt, self.skills = channel.system_prompt or "", channel.skills
        if channel and channel.tools:
            self.tool_rules = [*self.tool_rules, ("this channel's rules", channel.tools)]
        if channel and channel.tools_by_sender:
            self.tool_rules_by_sender = [*self.tool_rules_by_sender, channel.tools_by_sender]

    def refusal(self, speaker: Speaker) -> str | None:
        return access.refusal(self.config, self.route, speaker)

    def allows_anyone(self) -> bool:
        return access.hears_anyone(self.config, self.route)

    def allows_non_owners(self) -> bool:
        guild, channel = self._guild, self._channel
        if not guild:
            return self._account.group_policy == "open"
        rule = channel if channel and (channel.users or channel.roles) else guild
        askers = [asker_on(DISCORD, user_id) for user_id in rule.users or ()]
        return bool(rule.roles) or not askers or not all(map(self.config.is_owner, askers))

    def allowing_roles(self) -> list[str]:
        return [role for rule in (self._guild, self._channel) if rule for role in rule.roles or ()]

    def disabling_key(self, action: str) -> str | None:
        switch = _ACTION_SWITCHES[action]
        return None if getattr(self._account.actions, switch) else f"channels.discord.actions.{switch}"

    def approval_obstacle(self) -> str:
        if self._account.exec_approvals.enabled:
            return ""
        return f"{self.config.key_of(self.route.account, 'exec_approvals')}.enabled is false"

    def approvers(self) -> list[str]:
        return [asker_on(DISCORD, user_id) for user_id in self.config.approvers(self.route.account)]

    def thread_bindings(self) -> ThreadBindings:
        return overlaid(super().thread_bindings(), self._account.thread_bindings)

    def viewers(self) -> Viewers:
        route, places = self.route, self.config.places
        if route.is_direct:
            return Viewers()
        channel = route.target if route.private else route.parent or route.target
        # A route that was read from a session key does not name its server.
        guild = route.guild or places.guild_of_public_channel.get(channel, "")
        is_public = places.is_public(route) if route.guild else bool(guild)
        return Viewers("" if is_public else f"channel-{channel}", guild)

    def split(self, text: str) -> list[str]:
        limit, max_lines = self._account.text_chunk_limit, self._account.max_lines_per_message
        return split_message(align_tables(text), limit=limit, max_lines=max_lines)
