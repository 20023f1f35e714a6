"""Who is acting on sub-agents: a model through a tool, or a person through a command."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bot.config.config import Agent, Config
from bot.core.channel import Channel
from bot.core.channel_history import HistoryReader
from bot.core.errors import Refused
from bot.core.exposure import Exposure
from bot.core.holdings import H, Holdings
from bot.core.markdown import escape
from bot.core.policy import Stage, matches, passed_on
from bot.sessions.choices import agent_of
from bot.sessions.reach import Reach, reach_of
from bot.undo import tracking
from storage import work
from storage.store import Store
from storage.tables import Origin, Run, Session, Task


@dataclass(frozen=True, slots=True)
class Caller:
    config: Config
    session: Session
    origin: Origin
    tools: Collection[str]  # what the policy leaves this session, for this asker
    run: Run | None = None  # a command has none
    channels: Mapping[str, Channel] = field(default_factory=dict)
    holdings: Holdings = field(default_factory=Holdings)
    store: Store | None = None  # for a tool that is not itself a transaction
    mcp_rules: Sequence[Stage] = (Stage("no MCP tools", ()),)
    read_history: HistoryReader | None = None
    exposure: Exposure = Exposure.NONE  # what the model that made this call had read; a person has none
    is_confirmed: bool = False  # a person has allowed this call

    @property
    def must_confirm(self) -> bool:
        """Whether outside text may be behind this call, and nobody has said that it is wanted."""
        is_in_doubt = self.exposure.is_marked and not self.is_confirmed
        return is_in_doubt and self.config.tools.confirm_after_outside_text

    @property
    def agent(self) -> Agent:
        return agent_of(self.config, self.session)

    @property
    def is_owner(self) -> bool:
        return self.config.is_owner(self.origin.asker)

    @property
    def reach(self) -> Reach:
        return reach_of(self.config, self.session, self.origin)

    @property
    def message_key(self) -> str | None:
        """The message that a command was typed in. What a model passes to a tool is its own words."""
        return None if self.run else self.origin.tree_id

    def held(self, kind: type[H]) -> H:
        """The one of its kind that lasts as long as the caller's task, or its run in a conversation."""
        assert self.run
        return self.holdings.of(work.id_of(self.run), kind)

    def watching(
        self, writable: Sequence[Path], file: Path | None = None
    ) -> AbstractAsyncContextManager[None]:
        """What changes inside it can be undone: that file, or else anything in those folders."""
        assert self.store
        assert self.run
        return tracking.watching(self.config, self.store, self.holdings, self.run, writable, file)

    def rules_for_child(self, wanted: Sequence[str] | None = None) -> list[Any]:
        """A child gets at most the caller's own tools, or those of them that are `wanted`."""
        tools = [name for name in self.tools if wanted is None or matches(name, wanted)]
        return passed_on(tools, (*self.mcp_rules, Stage("the spawn's tools", wanted)))

    def may_control(self, origin: Origin) -> bool:
        return self.is_owner or origin.asker == self.origin.asker

    def require_control(self, task: Task) -> None:
        if not self.may_control(task):
            name = f"#{task.number} “{escape(task.label)}”"
            raise Refused(f"Only the person who asked for {name}, or an owner, can do that.")
