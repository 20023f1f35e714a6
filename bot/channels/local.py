"""The policies of the two channels on the bot's own machine, where the asker is always the owner.

Neither has a connection. A terminal fetches its posts, and a script gets them in its report.
"""

from bot.config.channels import ChannelPolicy, Speaker, Viewers, policy_of
from bot.core.routes import DISCORD, TERMINAL, Route
from bot.sessions.audience import TEAM


class LocalPolicy(ChannelPolicy):
    """What terminals and scripts share. Their work reaches Discord through the default account."""

    def refusal(self, speaker: Speaker) -> str | None:
        return None

    def disabling_key(self, action: str) -> str | None:
        return self._on_discord(self.config.default_account).disabling_key(action)

    def approvers(self) -> list[str]:
        # A bound sub-agent asks in its thread, which may be any account's. No account has this name,
        # so it gets the settings that they all start from.
        return self._on_discord("").approvers()

    def _on_discord(self, account: str) -> ChannelPolicy:
        return policy_of(self.config, Route.direct(DISCORD, account, ""))


class TerminalPolicy(LocalPolicy):
    """The policy of `threadwright chat`."""

    def approval_obstacle(self) -> str:
        return ""

    def session_key(self, agent_id: str, user_id: str) -> str:
        return self.route.target  # a terminal chooses its conversation

    def viewers(self) -> Viewers:
        return Viewers(TERMINAL)


class ScriptPolicy(LocalPolicy):
    """The policy of `threadwright agent`."""

    def approval_obstacle(self) -> str:
        return "nobody can give that to `threadwright agent`"

    def viewers(self) -> Viewers:
        return Viewers(TEAM)
