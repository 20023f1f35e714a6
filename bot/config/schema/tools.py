"""`tools`, and the tool rules that agents, servers and channels repeat."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, model_validator

from bot.config.schema.base import LowerName, Name, Section, section
from bot.config.schema.exec import Elevated, Exec
from bot.config.schema.ids import DistinctKeys, OnDiscord, UserId
from bot.config.schema.media import Media
from bot.config.schema.web import Web

Profile = Literal["minimal", "messaging", "coding", "full"]


class ToolRules(Section):
    allow: tuple[Name, ...] = ()  # empty allows all
    also_allow: tuple[Name, ...] = ()
    deny: tuple[Name, ...] = ()

    @model_validator(mode="after")
    def _narrows_or_widens(self) -> Self:
        if self.allow and self.also_allow:
            raise ValueError("cannot have both allow and alsoAllow; put all the tools in one of them")
        return self


RulesBySender = Annotated[dict[UserId, ToolRules], DistinctKeys, OnDiscord]


class ProfileRules(ToolRules):
    profile: Profile | None = None


class NestedRules(Section):
    tools: ToolRules = section()


class MessageActions(Section):
    """The allowed actions of `message` and `discord_read`, which are one tool in OpenClaw."""

    allow: tuple[LowerName, ...] = ()  # empty allows all

    def allows(self, action: str) -> bool:
        return not self.allow or action in self.allow


class MessageTool(Section):
    """`tools.message`."""

    actions: MessageActions = section()


class AgentTools(ProfileRules):
    # Keyed by "provider" or "provider/id".
    by_provider: Annotated[dict[LowerName, ProfileRules], DistinctKeys] = Field(default_factory=dict)
    tools_by_sender: RulesBySender = Field(default_factory=dict)
    exec: Exec = section()
    elevated: Elevated = section()
    sandbox: NestedRules = section()
    message: MessageTool = section()


class SessionTools(Section):
    visibility: Literal["self", "tree", "agent", "all"] = "tree"


class Tools(AgentTools):
    profile: Profile = "full"
    subagents: NestedRules = section()
    web: Web = section()
    media: Media = section()
    sessions: SessionTools = section()
    confirm_after_outside_text: StrictBool = True
