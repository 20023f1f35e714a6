"""Runs that wait for a model, estimates for calls in flight, and daily totals for the whole bot."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _add_audiences()
    _forget_teams()
    _track_files()
    op.add_column("runs", sa.Column("reserved_usd", sa.Float()))
    op.add_column("runs", sa.Column("waiting_since", sa.Float()))
    op.add_column("runs", sa.Column("wait_reason", sa.String()))
    op.add_column("runs", sa.Column("retry_after", sa.JSON(none_as_null=True)))
    op.add_column("runs", sa.Column("stopped_by", sa.String()))
    reserved = sa.text("reserved_usd > 0")
    op.create_index(
        "runs_with_reservations", "runs", ["id"], sqlite_where=reserved, postgresql_where=reserved
    )
    for key, group in (("day || ' *'", "day"), ("day || ' * ' || asker", "day, asker")):
        op.execute(
            f"INSERT INTO daily_totals (key, usd) SELECT {key}, sum(usd) FROM spend "
            f"WHERE day = (SELECT max(day) FROM spend) GROUP BY {group}"
        )
    _fair_lanes()


def _forget_teams() -> None:
    """A remembered list of several owners may hold read-only members. The next login learns it again."""
    op.execute("DELETE FROM facts WHERE name LIKE 'discord owners of %' AND value LIKE '% %'")


def _track_files() -> None:
    op.create_table(
        "folder_changes",
        sa.Column("run_id", sa.String(), primary_key=True),
        sa.Column("folder", sa.String(), primary_key=True, index=True),
        sa.Column("asker", sa.String(), nullable=False),
        sa.Column("session_key", sa.String(), nullable=False),
        sa.Column("root_key", sa.String(), nullable=False, index=True),
        sa.Column("files", sa.Integer()),
        sa.Column("undoes", sa.String()),
        sa.Column("changed_at", sa.Float(), nullable=False, index=True),
        sa.Column("undone_at", sa.Float()),
    )
    op.create_table(
        "seen_files",
        sa.Column("transcript_id", sa.String(), primary_key=True),
        sa.Column("path", sa.String(), primary_key=True),
        sa.Column("version", sa.String(), nullable=False),
        sa.Column("seen_at", sa.Float(), nullable=False, index=True),
    )


def _add_audiences() -> None:
    """Each agent's workspace stays with the server that has used it most."""
    op.create_table(
        "servers",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("public_channels", sa.JSON(), nullable=False),
    )
    workspaces = op.create_table(
        "workspaces",
        sa.Column("agent_id", sa.String(), primary_key=True),
        sa.Column("guild", sa.String(), nullable=False),
    )
    use: Counter[tuple[str, str]] = Counter()
    for agent_id, route, tokens in _rows(
        "SELECT s.agent_id, root.last_route, s.output_tokens FROM sessions s "
        "JOIN sessions root ON root.key = s.root_key WHERE root.last_route != ''"
    ):
        if guild := json.loads(route)[3]:
            use[agent_id, guild] += 1 + tokens
    busiest = {agent_id: guild for (agent_id, guild), _ in reversed(use.most_common())}
    op.bulk_insert(workspaces, [{"agent_id": it, "guild": guild} for it, guild in busiest.items()])


def _rows(query: str) -> Iterable[Any]:
    """Nothing can be read while the revision is only written out as SQL."""
    return () if op.get_context().as_sql else op.get_bind().execute(sa.text(query))


def _fair_lanes() -> None:
    op.add_column("runs", sa.Column("asker_turn", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("slot_released_at", sa.Float()))
    op.add_column("runs", sa.Column("time_left", sa.Float()))
    op.add_column("mail", sa.Column("notice_at", sa.Float()))
    op.add_column("mail", sa.Column("notice", sa.String()))
    for name, table, columns, where in (
        ("runs_by_asker_turn", "runs", ["lane", "state", "asker_turn", "turn"], "ended_at IS NULL"),
        ("runs_of_asker", "runs", ["asker", "lane", "state", "turn"], "ended_at IS NULL"),
        ("runs_last_of_asker", "runs", ["asker", "lane", "asker_turn"], "ended_at IS NULL"),
        ("runs_without_slots", "runs", ["asker"], "slot_released_at IS NOT NULL"),
        ("mail_notices_due", "mail", ["notice_at"], "notice_at IS NOT NULL"),
    ):
        op.create_index(name, table, columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))
