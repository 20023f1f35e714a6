"""Who can view which place, and the files that the bot has saved for them."""

from sqlalchemy import JSON, Index
from sqlmodel import Field

from storage.tables.base import Table, partial_index, serial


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


class SavedFile(Table, table=True):
    """A file or folder that the bot has saved for a conversation. The row comes first, and goes last."""

    __tablename__ = "saved_files"
    __table_args__ = (
        Index("saved_files_by_conversation", "root_key", "name"),
        partial_index("saved_files_shared", "route", "root_key", "agent_id", "audience", where="route != ''"),
    )

    id: int = serial()
    agent_id: str
    audience: str  # in whose folder it is; empty for the state folder
    name: str  # its path there
    root_key: str
    source: str = Field(index=True)  # the tree of the message that brought it, or the task of a diff
    record_id: str  # the transcript or task that it lasts as long as
    route: str  # where it came from, if it is in a whole server's folder and may have to leave it
    created_at: float = Field(index=True)
