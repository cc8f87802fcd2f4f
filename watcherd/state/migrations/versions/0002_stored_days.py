"""The state keeps a copy of what each store holds, in place of its own list of things to build."""

import json
from uuid import uuid4

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "stored_days",
        sa.Column("app", sa.String(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("stored", sa.JSON(), nullable=False),
        sa.Column("is_behind", sa.Boolean(), nullable=False),
        sa.Column("recipes", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("app", "day"),
    )
    op.create_index("stored_days_behind", "stored_days", ["is_behind", "app"])
    op.create_index("stored_days_by_recipes", "stored_days", ["app", "recipes"])
    op.create_table(
        "inquiries",
        sa.Column("watcher", sa.String(), primary_key=True),
        sa.Column("period", sa.String(), primary_key=True),
        sa.Column("day", sa.Date(), nullable=False),
        *(sa.Column(name, sa.DateTime()) for name in ("asked_at", "requested_at")),
        *(sa.Column(name, sa.String()) for name in ("answer", "fault", "request_note")),
        *(
            sa.Column(name, sa.Boolean(), nullable=False)
            for name in ("is_empty", "is_owed", "has_hits", "may_lack_late_hits", "was_refused")
        ),
        sa.Column("automatic_requests", sa.Integer(), nullable=False),
    )
    op.create_table(
        "platform_batches",
        sa.Column("app", sa.String(), primary_key=True),
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("dataset", sa.String(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("updated_at", sa.DateTime(), nullable=False),
        sa.Column("batch", sa.JSON(), nullable=False),
    )
    op.create_index("platform_batches_by_day", "platform_batches", ["app", "day"])
    op.create_index("platform_batches_by_time", "platform_batches", ["app", "updated_at"])
    identity = op.create_table("identity", sa.Column("id", sa.String(), primary_key=True))
    op.bulk_insert(identity, [{"id": uuid4().hex}])
    _create_access_tables()

    for name in ("marks", "months", "erasures", "scrubbed", "rebuild", "classified"):
        op.add_column("apps", sa.Column(name, sa.JSON()))
    op.add_column("apps", sa.Column("store_fault", sa.String()))
    for name in ("needs_repair", "rebuild_paused"):
        op.add_column(
            "apps", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())
        )
    op.add_column("apps", sa.Column("submits", sa.Integer(), nullable=False, server_default="0"))
    for name in ("rewrites", "unannounced"):
        op.add_column("apps", sa.Column(name, sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("loads", sa.Column("lost", sa.JSON()))
    op.add_column(
        "loads",
        sa.Column("keeps_late_hits", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
    op.add_column("deliveries", sa.Column("earlier_records", sa.Integer()))
    op.add_column("runs", sa.Column("seconds", sa.Double()))
    op.execute(
        "UPDATE runs SET seconds = (SELECT 86400 * sum(julianday(steps.ended_at)"
        " - julianday(steps.started_at)) FROM steps WHERE run_id = runs.id)"
    )
    # 0.1.0 worded a missing hour's amount against its sign.
    op.execute(
        "UPDATE audits SET report = replace(report, 'Adobe''s figure for it, less the table''s',"
        " 'the table''s figure for it, less Adobe''s')"
    )
    op.add_column("deployments", sa.Column("live_since", sa.DateTime()))
    op.add_column(
        "deployments", sa.Column("exposed", sa.JSON(), nullable=False, server_default="[]")
    )
    op.execute("UPDATE deployments SET live_since = created_at")
    op.execute(
        "UPDATE steps SET figures = json_remove(figures, '$.is_first') WHERE name = 'loader'"
    )
    op.execute("""UPDATE loads SET event_counts = NULL WHERE unbuilt LIKE '%"event"%'""")
    with op.batch_alter_table("loads") as loads:
        loads.drop_column("unbuilt")
    _allow_mixed_frequencies()
    _remember_scrubs()
    # 0.1.0's scrub found no tables on GCS, so it is owed again.
    op.execute(
        """UPDATE apps SET rewrites = '["scrub"]'"""
        " WHERE scrubbed IS NOT NULL AND target LIKE '% gs://%'"
    )
    # Maintenance is then due at once, and merges the tables even if nothing else runs.
    op.execute("UPDATE apps SET maintained_at = '2000-01-01 00:00:00.000000'")


def _create_access_tables() -> None:
    op.create_table(
        "tokens",
        sa.Column("name", sa.String(), primary_key=True),
        *(sa.Column(n, sa.String(), nullable=False) for n in ("digest", "role", "created_by")),
        sa.Column("created_at", sa.DateTime(), nullable=False),
    )
    op.create_table(
        "sign_ins",
        sa.Column("digest", sa.String(), primary_key=True),
        sa.Column("token", sa.String(), nullable=False),
        sa.Column("ends_at", sa.DateTime(), nullable=False),
    )
    op.create_table(
        "actions",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("at", sa.DateTime(), nullable=False),
        *(
            sa.Column(name, sa.String(), nullable=False)
            for name in ("who", "via", "name", "subject", "status", "message")
        ),
    )
    op.create_table(
        "action_runs",
        *(
            sa.Column(name, sa.Integer(), sa.ForeignKey(key, ondelete="CASCADE"), primary_key=True)
            for name, key in (("action_id", "actions.id"), ("run_id", "runs.id"))
        ),
    )
    op.create_index("ix_action_runs_run_id", "action_runs", ["run_id"])


def _allow_mixed_frequencies() -> None:
    """Adds what a watcher's history needs, and lets its frequency change."""
    flags = (("deliveries", "in_history"), ("deliveries", "is_spare"), ("loads", "is_spare"))
    for table, name in flags:
        op.add_column(
            table, sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())
        )
    op.add_column("days", sa.Column("cover", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("watchers", sa.Column("history_listed_at", sa.DateTime()))
    for frequency in ("hourly", "daily"):
        op.execute(
            f"UPDATE watchers SET identity = replace(identity, ', {frequency}, in ', ' in ')"
        )


def _remember_scrubs() -> None:
    """Takes each app's scrubbed columns from the version that its last scrub ran with."""
    connection = op.get_bind()
    scrubs = connection.exec_driver_sql(
        "SELECT app, deployments.definition FROM steps JOIN runs ON id = run_id"
        " JOIN deployments USING (app, version)"
        " WHERE name = 'scrub' AND steps.status = 'succeeded' ORDER BY id"
    )
    for app, definition in scrubs.all():
        privacy, scrubbed = json.loads(definition).get("privacy") or {}, {}
        for setting, kind in (("drop", "dropped"), ("hash", "hashed")):
            given = privacy.get(setting) or []
            names = [given] if isinstance(given, str) else given
            bare = {str(name).strip().lower().removeprefix("post_") for name in names}
            scrubbed[kind] = sorted({*bare, *(f"post_{name}" for name in bare)})
        update = "UPDATE apps SET scrubbed = ? WHERE name = ?"
        connection.exec_driver_sql(update, (json.dumps(scrubbed), app))
