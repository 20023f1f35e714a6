"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "approvals",
        sa.Column("tree_id", sa.String(), nullable=False),
        sa.Column("asker", sa.String(), nullable=False),
        sa.Column("route", sa.String(), nullable=False),
        sa.Column("owner", sa.String(), nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("run_id", sa.String(), nullable=False),
        sa.Column("session_key", sa.String(), nullable=False),
        sa.Column("work_id", sa.String(), nullable=False),
        sa.Column("action", sa.String(), nullable=False),
        sa.Column("details", sa.String(), nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("outcome", sa.String(), nullable=True),
        sa.Column("decided_by", sa.String(), nullable=False),
        sa.Column("told", sa.Boolean(), nullable=False),
        sa.Column("due_at", sa.Float(), nullable=True),
        sa.Column("ended_at", sa.Float(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    _partial_index("approvals_due", "approvals", ["due_at"], where="due_at IS NOT NULL")
    _partial_index("approvals_ended", "approvals", ["ended_at"], where="ended_at IS NOT NULL")
    _partial_index("approvals_open", "approvals", ["session_key"], where="ended_at IS NULL")
    _partial_index("approvals_untold", "approvals", ["ended_at"], where="ended_at IS NOT NULL AND NOT told")
    op.create_index("ix_approvals_work_id", "approvals", ["work_id"])
    op.create_table(
        "bindings",
        sa.Column("tree_id", sa.String(), nullable=False),
        sa.Column("asker", sa.String(), nullable=False),
        sa.Column("route", sa.String(), nullable=False),
        sa.Column("owner", sa.String(), nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("session_key", sa.String(), nullable=False),
        sa.Column("place", sa.String(), nullable=True),
        sa.Column("for_one_task", sa.Boolean(), nullable=False),
        sa.Column("idle_seconds", sa.Float(), nullable=False),
        sa.Column("max_age_seconds", sa.Float(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("active_at", sa.Float(), nullable=False),
        sa.Column("due_at", sa.Float(), nullable=True),
        sa.Column("ended_at", sa.Float(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("bindings_by_place", "bindings", ["place"])
    _partial_index("bindings_due", "bindings", ["due_at"], where="due_at IS NOT NULL")
    _partial_index("bindings_ended", "bindings", ["ended_at"], where="ended_at IS NOT NULL")
    _partial_index("bindings_one_per_place", "bindings", ["place"], unique=True, where="ended_at IS NULL")
    _partial_index(
        "bindings_one_per_session", "bindings", ["session_key"], unique=True, where="ended_at IS NULL"
    )
    op.create_table(
        "cards",
        sa.Column("tree_id", sa.String(), nullable=False),
        sa.Column("asker", sa.String(), nullable=False),
        sa.Column("route", sa.String(), nullable=False),
        sa.Column("owner", sa.String(), nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("closed_at", sa.Float(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_cards_closed_at", "cards", ["closed_at"])
    op.create_table(
        "daily_totals",
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("usd", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "direct_channels",
        sa.Column("place", sa.String(), nullable=False),
        sa.Column("route", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("place"),
    )
    op.create_table(
        "entries",
        sa.Column("transcript_id", sa.String(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("body", sa.String(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("transcript_id", "position"),
    )
    op.create_table(
        "facts",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("value", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "holders",
        sa.Column("owner", sa.String(), nullable=False),
        sa.Column("process", sa.String(), nullable=False),
        sa.Column("commits", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("owner"),
    )
    op.create_index("ix_holders_process", "holders", ["process"])
    op.create_table(
        "jobs",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column("session_key", sa.String(), nullable=False),
        sa.Column("asker", sa.String(), nullable=False),
        sa.Column("route", sa.String(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("rule", sa.String(), nullable=False),
        sa.Column("zone", sa.String(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("next_at", sa.Float(), nullable=True),
        sa.Column("due_at", sa.Float(), nullable=True),
        sa.Column("paused", sa.String(), nullable=False),
        sa.Column("task_id", sa.String(), nullable=True),
        sa.Column("fired_at", sa.Float(), nullable=True),
        sa.Column("last_status", sa.String(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_jobs_session_key", "jobs", ["session_key"])
    _partial_index("jobs_at_work", "jobs", ["task_id"], where="task_id IS NOT NULL")
    _partial_index("jobs_due", "jobs", ["due_at"], where="due_at IS NOT NULL")
    op.create_table(
        "mail",
        sa.Column("tree_id", sa.String(), nullable=False),
        sa.Column("asker", sa.String(), nullable=False),
        sa.Column("route", sa.String(), nullable=False),
        sa.Column("owner", sa.String(), nullable=False),
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("session_key", sa.String(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column("images", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("task_id", sa.String(), nullable=True),
        sa.Column("wakes", sa.Boolean(), nullable=False),
        sa.Column("held", sa.Boolean(), nullable=False),
        sa.Column("read_at", sa.Float(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("key"),
    )
    op.create_index("ix_mail_read_at", "mail", ["read_at"])
    _partial_index("mail_unread", "mail", ["session_key", "id"], where="read_at IS NULL")
    _partial_index("mail_unread_by_asker", "mail", ["asker", "kind"], where="read_at IS NULL")
    op.create_table(
        "notes",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("scope", sa.String(), nullable=False),
        sa.Column("session_key", sa.String(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("notes_in_scope", "notes", ["scope", "id"])
    op.create_table(
        "outbox",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("source", sa.String(), nullable=False),
        sa.Column("owner", sa.String(), nullable=False),
        sa.Column("asker", sa.String(), nullable=False),
        sa.Column("route", sa.String(), nullable=False),
        sa.Column("place", sa.String(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("content", sa.String(), nullable=False),
        sa.Column("replaces", sa.String(), nullable=True),
        sa.Column("reply", sa.String(), nullable=False),
        sa.Column("speech", sa.String(), nullable=True),
        sa.Column("verdict", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("nonce", sa.String(), nullable=False),
        sa.Column("doubtful", sa.Boolean(), nullable=False),
        sa.Column("failing_since", sa.Float(), nullable=True),
        sa.Column("message_id", sa.String(), nullable=True),
        sa.Column("error", sa.String(), nullable=True),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("settled_at", sa.Float(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("key"),
    )
    op.create_index("ix_outbox_settled_at", "outbox", ["settled_at"])
    op.create_index("ix_outbox_source", "outbox", ["source"])
    _partial_index("outbox_pending", "outbox", ["owner", "place", "id"], where="settled_at IS NULL")
    _partial_index("outbox_refused", "outbox", ["place"], where="error IS NOT NULL")
    _partial_index("outbox_sent", "outbox", ["place", "id"], where="message_id IS NOT NULL")
    op.create_table(
        "pairings",
        sa.Column("account", sa.String(), nullable=False),
        sa.Column("user_id", sa.String(), nullable=False),
        sa.Column("user_name", sa.String(), nullable=False),
        sa.Column("code", sa.String(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("approved_at", sa.Float(), nullable=True),
        sa.PrimaryKeyConstraint("account", "user_id"),
        sa.UniqueConstraint("code"),
    )
    op.create_table(
        "passages",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("transcript_id", sa.String(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("words", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("passages_in_order", "passages", ["transcript_id", "position"])
    op.create_table(
        "runs",
        sa.Column("tree_id", sa.String(), nullable=False),
        sa.Column("asker", sa.String(), nullable=False),
        sa.Column("route", sa.String(), nullable=False),
        sa.Column("owner", sa.String(), nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("session_key", sa.String(), nullable=False),
        sa.Column("root_key", sa.String(), nullable=False),
        sa.Column("task_id", sa.String(), nullable=True),
        sa.Column("purpose", sa.String(), nullable=False),
        sa.Column("lane", sa.String(), nullable=False),
        sa.Column("turn", sa.Integer(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("order_id", sa.BigInteger(), nullable=True),
        sa.Column("due_at", sa.Float(), nullable=True),
        sa.Column("steps", sa.Integer(), nullable=False),
        sa.Column("begun_calls", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("yielded", sa.Boolean(), nullable=False),
        sa.Column("interrupted", sa.Boolean(), nullable=False),
        sa.Column("resumes", sa.Integer(), nullable=False),
        sa.Column("asked", sa.Boolean(), nullable=False),
        sa.Column("hands_over", sa.Boolean(), nullable=False),
        sa.Column("shown", sa.Boolean(), nullable=False),
        sa.Column("used_tools", sa.Boolean(), nullable=False),
        sa.Column("retries", sa.Integer(), nullable=False),
        sa.Column("draft", sa.String(), nullable=True),
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("model_calls", sa.Integer(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), nullable=False),
        sa.Column("output_tokens", sa.Integer(), nullable=False),
        sa.Column("usd", sa.Float(), nullable=False),
        sa.Column("unpriced_calls", sa.Integer(), nullable=False),
        sa.Column("active_at", sa.Float(), nullable=False),
        sa.Column("ended_at", sa.Float(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_runs_session_key", "runs", ["session_key"])
    op.create_index("runs_by_tree", "runs", ["tree_id"])
    _partial_index("runs_due", "runs", ["due_at"], where="due_at IS NOT NULL")
    _partial_index("runs_ended", "runs", ["ended_at"], where="ended_at IS NOT NULL")
    _partial_index("runs_in_groups", "runs", ["root_key", "lane", "turn"], where="ended_at IS NULL")
    _partial_index("runs_in_lanes", "runs", ["lane", "state", "turn"], where="ended_at IS NULL")
    _partial_index(
        "runs_one_live_per_session", "runs", ["session_key"], unique=True, where="ended_at IS NULL"
    )
    _partial_index("runs_tombstoned", "runs", ["id"], where="state = 'tombstoned'")
    op.create_table(
        "sessions",
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("agent_id", sa.String(), nullable=False),
        sa.Column("root_key", sa.String(), nullable=False),
        sa.Column("requester_key", sa.String(), nullable=True),
        sa.Column("depth", sa.Integer(), nullable=False),
        sa.Column("can_spawn", sa.Boolean(), nullable=False),
        sa.Column("label", sa.String(), nullable=False),
        sa.Column("model", sa.String(), nullable=True),
        sa.Column("thinking", sa.String(), nullable=True),
        sa.Column("tool_rules", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("cleanup", sa.String(), nullable=False),
        sa.Column("folder", sa.String(), nullable=False),
        sa.Column("worktree_of", sa.String(), nullable=False),
        sa.Column("harness", sa.String(), nullable=False),
        sa.Column("harness_session", sa.String(), nullable=False),
        sa.Column("relays_progress", sa.Boolean(), nullable=False),
        sa.Column("verbose", sa.Boolean(), nullable=False),
        sa.Column("last_route", sa.String(), nullable=False),
        sa.Column("last_model", sa.String(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), nullable=False),
        sa.Column("usd", sa.Float(), nullable=False),
        sa.Column("unpriced_calls", sa.Integer(), nullable=False),
        sa.Column("active_at", sa.Float(), nullable=False),
        sa.Column("archive_after", sa.Float(), nullable=True),
        sa.Column("archived_at", sa.Float(), nullable=True),
        sa.PrimaryKeyConstraint("key"),
        sa.UniqueConstraint("id"),
    )
    op.create_index("sessions_by_activity", "sessions", ["active_at", "agent_id"])
    op.create_index("sessions_by_root", "sessions", ["root_key", "label"])
    _partial_index("sessions_to_archive", "sessions", ["archive_after"], where="archive_after IS NOT NULL")
    _partial_index("sessions_unarchived", "sessions", ["root_key"], where="archived_at IS NULL")
    op.create_table(
        "spend",
        sa.Column("day", sa.String(), nullable=False),
        sa.Column("agent_id", sa.String(), nullable=False),
        sa.Column("asker", sa.String(), nullable=False),
        sa.Column("root_key", sa.String(), nullable=False),
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("job_id", sa.String(), nullable=False),
        sa.Column("calls", sa.Integer(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), nullable=False),
        sa.Column("usd", sa.Float(), nullable=False),
        sa.Column("unpriced_calls", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("day", "agent_id", "asker", "root_key", "model", "job_id"),
    )
    op.create_table(
        "tasks",
        sa.Column("tree_id", sa.String(), nullable=False),
        sa.Column("asker", sa.String(), nullable=False),
        sa.Column("route", sa.String(), nullable=False),
        sa.Column("owner", sa.String(), nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("source", sa.String(), nullable=False),
        sa.Column("requester_key", sa.String(), nullable=False),
        sa.Column("child_key", sa.String(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column("label", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("timeout_seconds", sa.Float(), nullable=False),
        sa.Column("output_schema", sa.String(), nullable=False),
        sa.Column("reply_route", sa.String(), nullable=False),
        sa.Column("card_id", sa.String(), nullable=True),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("awaited", sa.String(), nullable=False),
        sa.Column("first_position", sa.Integer(), nullable=False),
        sa.Column("corrected", sa.Boolean(), nullable=False),
        sa.Column("result", sa.String(), nullable=False),
        sa.Column("diff", sa.String(), nullable=True),
        sa.Column("diff_fault", sa.String(), nullable=False),
        sa.Column("recipient_key", sa.String(), nullable=True),
        sa.Column("delivery", sa.String(), nullable=False),
        sa.Column("told_by", sa.String(), nullable=True),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("started_at", sa.Float(), nullable=True),
        sa.Column("due_at", sa.Float(), nullable=True),
        sa.Column("ended_at", sa.Float(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_tasks_child_key", "tasks", ["child_key"])
    op.create_index("ix_tasks_ended_at", "tasks", ["ended_at"])
    _partial_index("tasks_being_read", "tasks", ["recipient_key"], where="delivery = 'reading'")
    op.create_index("tasks_by_age", "tasks", ["created_at", "number"])
    op.create_index("tasks_by_requester", "tasks", ["requester_key", "ended_at"])
    op.create_index("tasks_by_tree", "tasks", ["tree_id"])
    _partial_index("tasks_due", "tasks", ["due_at"], where="due_at IS NOT NULL")
    op.create_index("tasks_numbered", "tasks", ["requester_key", "number"], unique=True)
    _partial_index("tasks_on_cards", "tasks", ["card_id"], where="card_id IS NOT NULL")
    op.create_table(
        "transcripts",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("session_key", sa.String(), nullable=False),
        sa.Column("length", sa.Integer(), nullable=False),
        sa.Column("summary", sa.String(), nullable=False),
        sa.Column("kept_from", sa.Integer(), nullable=False),
        sa.Column("inherited", sa.Integer(), nullable=False),
        sa.Column("indexed_length", sa.Integer(), nullable=False),
        sa.Column("file", sa.String(), nullable=False),
        sa.Column("copied_file", sa.String(), nullable=False),
        sa.Column("copied_length", sa.Integer(), nullable=False),
        sa.Column("copied_bytes", sa.BigInteger(), nullable=False),
        sa.Column("closed_at", sa.Float(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_transcripts_session_key", "transcripts", ["session_key"])
    _partial_index("transcripts_closed", "transcripts", ["closed_at"], where="closed_at IS NOT NULL")
    _partial_index(
        "transcripts_stale", "transcripts", ["id"], where="(copied_length != length OR copied_file != file)"
    )
    _partial_index("transcripts_unindexed", "transcripts", ["id"], where="indexed_length != length")
    op.create_table(
        "trees",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("model_calls", sa.Integer(), nullable=False),
        sa.Column("tasks", sa.Integer(), nullable=False),
        sa.Column("usd", sa.Float(), nullable=False),
        sa.Column("continued", sa.Integer(), nullable=False),
        sa.Column("may_exceed_day", sa.Boolean(), nullable=False),
        sa.Column("job_id", sa.String(), nullable=True),
        sa.Column("job_name", sa.String(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_trees_created_at", "trees", ["created_at"])
    _partial_index("trees_of_job", "trees", ["job_id"], where="job_id IS NOT NULL")
    op.create_table(
        "turns",
        sa.Column("tree_id", sa.String(), nullable=False),
        sa.Column("asker", sa.String(), nullable=False),
        sa.Column("route", sa.String(), nullable=False),
        sa.Column("owner", sa.String(), nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("session_key", sa.String(), nullable=False),
        sa.Column("model", sa.String(), nullable=True),
        sa.Column("thinking", sa.String(), nullable=True),
        sa.Column("output_schema", sa.String(), nullable=False),
        sa.Column("corrected", sa.Boolean(), nullable=False),
        sa.Column("waits_for_all", sa.Boolean(), nullable=False),
        sa.Column("delivery_route", sa.String(), nullable=False),
        sa.Column("delivery_refusal", sa.String(), nullable=False),
        sa.Column("outcome", sa.String(), nullable=True),
        sa.Column("error", sa.String(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("due_at", sa.Float(), nullable=True),
        sa.Column("ended_at", sa.Float(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_turns_ended_at", "turns", ["ended_at"])


def _partial_index(name: str, table: str, columns: list[str], *, where: str, unique: bool = False) -> None:
    condition = sa.text(where)
    op.create_index(name, table, columns, unique=unique, sqlite_where=condition, postgresql_where=condition)
