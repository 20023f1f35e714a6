"""Who is acting on sub-agents: a model through a tool, or a person through a command."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from bot.config.config import Agent, Config
from bot.core.channel import Channel
from bot.core.errors import Refused
from bot.core.markdown import escape
from bot.sessions.choices import agent_of
from storage.tables import Origin, Run, Session, Task


@dataclass(frozen=True, slots=True)
class Caller:
    config: Config
    session: Session
    origin: Origin
    tools: Collection[str]  # what the policy leaves this session, for this asker
    run: Run | None = None  # a command has none
    channels: Mapping[str, Channel] = field(default_factory=dict)

    @property
    def agent(self) -> Agent:
        return agent_of(self.config, self.session)

    @property
    def is_owner(self) -> bool:
        return self.config.is_owner(self.origin.asker)

    def may_control(self, work: Origin) -> bool:
        return self.is_owner or work.asker == self.origin.asker

    def require_control(self, task: Task) -> None:
        if not self.may_control(task):
            raise Refused(f"Only the person who asked for {escape(task.label)}, or an owner, can do that.")
