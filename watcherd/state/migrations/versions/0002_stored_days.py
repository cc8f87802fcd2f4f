"""The state keeps a copy of what each store holds, in place of its own list of things to build."""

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
        sa.PrimaryKeyConstraint("app", "day"),
    )
    op.create_index("stored_days_behind", "stored_days", ["is_behind", "app"])
    identity = op.create_table("identity", sa.Column("id", sa.String(), primary_key=True))
    op.bulk_insert(identity, [{"id": uuid4().hex}])

    for name in ("marks", "months", "erasures", "scrubbed"):
        op.add_column("apps", sa.Column(name, sa.JSON()))
    op.add_column("apps", sa.Column("store_fault", sa.String()))
    op.add_column(
        "apps", sa.Column("needs_repair", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column("apps", sa.Column("submits", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("apps", sa.Column("rewrites", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("deliveries", sa.Column("earlier_records", sa.Integer()))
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
