"""What has been spent, and what the processes remember."""

from sqlalchemy import BigInteger
from sqlmodel import Field

from storage.tables.base import Table


class Spend(Table, table=True):
    """Model use, summed per day."""

    __tablename__ = "spend"

    day: str = Field(primary_key=True)  # YYYY-MM-DD, in UTC
    agent_id: str = Field(primary_key=True)
    asker: str = Field(primary_key=True)
    root_key: str = Field(primary_key=True)
    model: str = Field(primary_key=True)
    job_id: str = Field(primary_key=True)  # empty unless a scheduled job caused it
    calls: int
    input_tokens: int = Field(sa_type=BigInteger)
    output_tokens: int = Field(sa_type=BigInteger)
    usd: float
    unpriced_calls: int


class DailyTotal(Table, table=True):
    """What the daily limits are checked against before every model call, so it is never summed."""

    __tablename__ = "daily_totals"

    key: str = Field(primary_key=True)  # the day, the agent or "*", and for a person's part the asker
    usd: float  # with estimates for the calls whose cost is not known


class Holder(Table, table=True):
    """On PostgreSQL, who last took an owner's lock. It tells what happened while a connection was lost."""

    __tablename__ = "holders"

    owner: str = Field(primary_key=True)
    process: str = Field(index=True)
    commits: int = Field(sa_type=BigInteger)


class Fact(Table, table=True):
    """Small things that are worth remembering across restarts."""

    __tablename__ = "facts"

    name: str = Field(primary_key=True)
    value: str
