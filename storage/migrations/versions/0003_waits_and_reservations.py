"""Runs that wait for a model, estimates for calls in flight, and daily totals for the whole bot."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _add_audiences()
    _list_saved_files()
    _add_outside_text()
    _forget_teams()
    _track_files()
    _number_subagents()
    _ping_for_reminders()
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
    _track_messages()
    _track_history_reads()
    _add_recordings()


def _number_subagents() -> None:
    """A conversation's own sub-agent keeps the number of its first task. Nested ones get unused numbers."""
    op.alter_column("tasks", "number", new_column_name="sequence")
    op.add_column("tasks", sa.Column("root_key", sa.String(), nullable=False, server_default=""))
    op.add_column("tasks", sa.Column("number", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("tasks", sa.Column("old_number", sa.Integer()))
    tasks = list(
        _rows(
            "SELECT t.id, t.sequence, t.requester_key, t.child_key, "
            "coalesce(s.root_key, child.root_key, t.requester_key) AS root_key FROM tasks t "
            "LEFT JOIN sessions s ON s.key = t.requester_key "
            "LEFT JOIN sessions child ON child.key = t.child_key ORDER BY t.created_at, t.sequence"
        )
    )
    numbers: dict[tuple[str, str], int] = {}
    highest: Counter[str] = Counter()
    for task in tasks:
        highest[task.root_key] = max(highest[task.root_key], task.sequence)
        if task.requester_key == task.root_key:
            numbers.setdefault((task.root_key, task.child_key), task.sequence)
    rows = []
    for task in tasks:
        if (child := (task.root_key, task.child_key)) not in numbers:
            highest[task.root_key] += 1
            numbers[child] = highest[task.root_key]
        old = None if numbers[child] == task.sequence else task.sequence
        rows.append({"id": task.id, "root": task.root_key, "number": numbers[child], "old": old})
    if rows:
        update = "UPDATE tasks SET root_key = :root, number = :number, old_number = :old WHERE id = :id"
        op.get_bind().execute(sa.text(update), rows)
    op.create_index("tasks_by_number", "tasks", ["root_key", "number"])
    renumbered, columns = sa.text("old_number IS NOT NULL"), ["root_key", "old_number"]
    op.create_index(
        "tasks_by_old_number", "tasks", columns, sqlite_where=renumbered, postgresql_where=renumbered
    )
    # A diff is no longer attached unless the model names it.
    op.execute(
        "UPDATE mail SET text = replace(text, 'which is attached to your answer.', "
        "'which a MEDIA line attaches.') WHERE kind = 'completion' AND read_at IS NULL"
    )


def _ping_for_reminders() -> None:
    """A job that runs once is taken for a reminder."""
    op.add_column("jobs", sa.Column("pings", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("trees", sa.Column("job_pings", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.execute("UPDATE jobs SET pings = (kind = 'at')")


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


def _list_saved_files() -> None:
    """The bot then moves those of restricted channels out of the workspace."""
    texts = ("agent_id", "audience", "name", "root_key", "source", "record_id", "route")
    files = op.create_table(
        "saved_files",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        *(sa.Column(name, sa.String(), nullable=False, index=name == "source") for name in texts),
        sa.Column("created_at", sa.Float(), nullable=False, index=True),
    )
    op.create_index("saved_files_by_conversation", "saved_files", ["root_key", "name"])
    shared, columns = sa.text("route != ''"), ["route", "root_key", "agent_id", "audience"]
    op.create_index(
        "saved_files_shared", "saved_files", columns, sqlite_where=shared, postgresql_where=shared
    )
    rows = {}
    for found, name, source, route, asker in (*_old_outputs(), *_old_diffs()):
        channel, _, _, guild, *_ = json.loads(route)
        is_dm = channel == "discord" and not guild
        rows[found.root_key, name] = {
            "agent_id": found.agent_id,
            "audience": asker.replace(":", "-") if is_dm else "team",
            "name": name,
            "root_key": found.root_key,
            "source": source,
            "record_id": found.record_id,
            "route": route if guild else "",
            "created_at": found.created_at,
        }
    op.bulk_insert(files, list(rows.values()))
    op.execute(
        "INSERT INTO facts (name, value) SELECT 'files await the upgrade to audiences', 'yes' "
        "WHERE EXISTS (SELECT 1 FROM facts) OR EXISTS (SELECT 1 FROM spend)"
    )


def _old_outputs() -> Iterator[tuple[Any, str, str, str, str]]:
    """Attachments and screenshots, which only the words of a history or of waiting mail name."""
    attached = re.compile(r"^\[Runtime\] Attached and saved as (?:/.*?/)??(attachments/(\d+))/", re.MULTILINE)
    taken = re.compile(r"Saved as (screenshots/[0-9a-f]{8}\.png)\. What it shows")
    askers = dict(map(tuple, _rows("SELECT key, asker FROM mail WHERE route LIKE '[\"discord\",%,true,%'")))
    session = "s.agent_id, s.root_key, root.last_route"
    root = "JOIN sessions root ON root.key = s.root_key AND root.last_route != ''"
    for found in _rows(
        f"SELECT {session}, t.id AS record_id, e.created_at, e.body, 1 AS is_entry FROM entries e "
        "JOIN transcripts t ON t.id = e.transcript_id AND e.position >= t.inherited "
        f"JOIN sessions s ON s.key = t.session_key {root} "
        "WHERE e.body LIKE '%Attached and saved as%' OR e.body LIKE '%Saved as screenshots/%' UNION ALL "
        f"SELECT {session}, s.id, s.active_at, m.text, 0 FROM mail m "
        f"JOIN sessions s ON s.key = m.session_key {root} "
        "WHERE m.read_at IS NULL AND m.text LIKE '%Attached and saved as%'"
    ):
        text = json.loads(found.body).get("text", "") if found.is_entry else found.body
        account = json.loads(found.last_route)[1]
        person = f"discord:{found.root_key.rpartition(':')[2]}"
        for name, message_id in attached.findall(text):
            tree_id = f"discord:{account}:{message_id}"
            yield found, name, tree_id, found.last_route, askers.get(tree_id, person)
        for name in taken.findall(text):
            yield found, name, "", found.last_route, person


def _old_diffs() -> Iterator[tuple[Any, str, str, str, str]]:
    for found in _rows(
        "SELECT s.agent_id, s.root_key, root.last_route, t.id AS record_id, t.created_at, t.diff, t.route, "
        "t.asker FROM tasks t JOIN sessions s ON s.key = t.requester_key "
        "JOIN sessions root ON root.key = s.root_key WHERE t.diff != ''"
    ):
        # A script may have joined a channel's conversation.
        in_server = found.last_route and json.loads(found.last_route)[3]
        route = found.last_route if in_server else found.route
        yield found, f"diffs/{found.diff.rpartition('/')[2]}", found.record_id, route, found.asker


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


def _add_outside_text() -> None:
    for table, name, kind, default in (
        ("sessions", "exposure", sa.Integer(), "0"),
        ("sessions", "speaker", sa.String(), ""),
        ("mail", "exposure", sa.Integer(), "0"),
        ("notes", "author", sa.String(), ""),
        ("notes", "replaced", sa.String(), ""),
        ("approvals", "is_confirmation", sa.Boolean(), sa.false()),
        ("approvals", "site", sa.String(), ""),
    ):
        op.add_column(table, sa.Column(name, kind, nullable=False, server_default=default))
    # Nothing says what these hold, so they count as both outside and private text.
    op.execute("UPDATE sessions SET exposure = 3 WHERE id IN (SELECT id FROM transcripts WHERE length > 0)")
    op.execute("UPDATE mail SET exposure = 3 WHERE read_at IS NULL")
    op.create_table(
        "known_urls",
        sa.Column("digest", sa.String(), primary_key=True),
        sa.Column("root_key", sa.String(), nullable=False, index=True),
        sa.Column("seen_at", sa.Float(), nullable=False, index=True),
    )
    op.create_table(
        "grants",
        sa.Column("place", sa.String(), primary_key=True),
        sa.Column("kind", sa.String(), primary_key=True),
        sa.Column("subject", sa.String(), primary_key=True),
        sa.Column("granted_by", sa.String(), nullable=False),
        sa.Column("root_key", sa.String(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
    )


def _add_recordings() -> None:
    op.add_column("mail", sa.Column("recordings", sa.JSON(none_as_null=True)))
    waits = sa.text("recordings IS NOT NULL")
    op.create_index(
        "mail_with_recordings", "mail", ["owner", "id"], sqlite_where=waits, postgresql_where=waits
    )


def _track_messages() -> None:
    op.add_column("mail", sa.Column("message_key", sa.String()))
    op.add_column("mail", sa.Column("layout", sa.JSON(none_as_null=True)))
    op.add_column("entries", sa.Column("message_key", sa.String()))
    op.add_column("runs", sa.Column("history_changed", sa.Boolean(), nullable=False, server_default="0"))
    op.add_column("transcripts", sa.Column("revision", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("transcripts", sa.Column("summary_from", sa.String()))
    for name, table, column, where in (
        ("mail_unread_by_message", "mail", "message_key", "read_at IS NULL"),
        ("entries_by_message", "entries", "message_key", "message_key IS NOT NULL"),
        ("transcripts_by_summary", "transcripts", "summary_from", "summary_from IS NOT NULL"),
    ):
        op.create_index(name, table, [column], sqlite_where=sa.text(where), postgresql_where=sa.text(where))
    op.create_table(
        "quotes",
        sa.Column("quoted_in", sa.String(), primary_key=True),
        sa.Column("line", sa.Integer(), primary_key=True),
        sa.Column("message_key", sa.String(), nullable=False, index=True),
        sa.Column("created_at", sa.Float(), nullable=False, index=True),
    )
    op.execute("UPDATE mail SET message_key = key WHERE key = tree_id")
    _link_read_messages()


def _track_history_reads() -> None:
    op.create_table(
        "history_reads",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("root_key", sa.String(), nullable=False, index=True),
        sa.Column("transcript_id", sa.String(), nullable=False),
        sa.Column("file", sa.String(), nullable=False),
        sa.Column("first_id", sa.BigInteger(), nullable=False),
        sa.Column("last_id", sa.BigInteger(), nullable=False, index=True),
        sa.Column("message_ids", sa.String(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False, index=True),
    )


def _link_read_messages() -> None:
    """Mail became entries in its order, in the commit that marked it as read."""
    keys: dict[tuple[str, float], list[str | None]] = {}
    entries: dict[tuple[str, float], list[dict[str, object]]] = {}
    for session_key, read_at, key in _rows(
        "SELECT session_key, read_at, message_key FROM mail "
        "WHERE read_at IS NOT NULL AND kind != 'completion' ORDER BY id"
    ):
        keys.setdefault((session_key, read_at), []).append(key)
    for session_key, created_at, transcript_id, position in _rows(
        "SELECT t.session_key, e.created_at, e.transcript_id, e.position "
        "FROM entries e JOIN transcripts t ON t.id = e.transcript_id WHERE e.position >= t.inherited "
        """AND (e.body LIKE '%"source":"person"%' OR e.body LIKE '%"source":"task"%') ORDER BY e.position"""
    ):
        if (session_key, created_at) in keys:
            entries.setdefault((session_key, created_at), []).append({"id": transcript_id, "at": position})
    links = [
        entry | {"key": key}
        for commit, found in entries.items()
        if len(found) == len(keys[commit])
        for entry, key in zip(found, keys[commit], strict=True)
        if key
    ]
    if links:
        link = "UPDATE entries SET message_key = :key WHERE transcript_id = :id AND position = :at"
        op.get_bind().execute(sa.text(link), links)
