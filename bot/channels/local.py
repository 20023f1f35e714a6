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
        return self._on_discord().disabling_key(action)

    def approvers(self) -> list[str]:
        return self._on_discord().approvers()  # a sub-agent that is bound to a thread asks there

    def _on_discord(self) -> ChannelPolicy:
        return policy_of(self.config, Route.direct(DISCORD, self.config.default_account, ""))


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
