"""`acp`: outside coding agents, and how each is started."""

from typing import Annotated, Literal

from pydantic import Field, StrictBool

from bot.config.schema.agents import AgentId
from bot.config.schema.base import Amount, LowerName, Name, Positive, Secret, Section, section
from bot.config.schema.ids import DistinctKeys


class Program(Section):
    command: Name | None = None
    args: tuple[str, ...] | None = None
    env: dict[Name, Secret] = Field(default_factory=dict)
    auth_method: Name | None = None


class Dispatch(Section):
    enabled: StrictBool = True


class Lifetime(Section):
    ttl_minutes: Amount = 30


class Acp(Section):
    enabled: StrictBool = False
    dispatch: Dispatch = section()
    default_agent: LowerName | None = None
    allowed_agents: tuple[LowerName, ...] = ()  # none is all
    max_concurrent_sessions: Positive = 8
    permissions: Literal["ask", "allow", "deny"] = "ask"
    trusted_folders: tuple[Name, ...] = ()
    runtime: Lifetime = section()
    agents: Annotated[dict[AgentId, Program], DistinctKeys] = Field(default_factory=dict)

    @property
    def is_on(self) -> bool:
        return self.enabled and self.dispatch.enabled
