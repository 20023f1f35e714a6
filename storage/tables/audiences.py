"""Who can view which place, and the files that the bot has saved for them."""

from sqlalchemy import JSON
from sqlmodel import Field

from storage.tables.base import Table


class Server(Table, table=True):
    """What Discord last said of a server. Workers have no other way to know."""

    __tablename__ = "servers"

    id: str = Field(primary_key=True)
    public_channels: list[str] = Field(sa_type=JSON)  # those that every member can view


class Workspace(Table, table=True):
    """The server whose public channels work in an agent's workspace. Age never removes one."""

    __tablename__ = "workspaces"

    agent_id: str = Field(primary_key=True)
    guild: str
