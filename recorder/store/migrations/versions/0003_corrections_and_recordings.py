"""Reviewers' own causes, escalations by why, labels that are undone, where rules applied, and recordings."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("trials", sa.Column("rules", sa.Text))
    op.add_column("labels", sa.Column("undoes", sa.Text))
    op.add_column("escalations", sa.Column("by_why", sa.Boolean))
    op.create_table(
        "corrections",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("run_id", sa.Text, nullable=False, index=True),
        sa.Column("trial", sa.Text, nullable=False, index=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("party", sa.Text, nullable=False),
        sa.Column("reviewer", sa.Text, nullable=False),
        sa.Column("step", sa.Integer),
        sa.Column("message", sa.Integer),
        sa.Column("tool", sa.Text),
        sa.Column("note", sa.Text),
        sa.Column("at", sa.Text, nullable=False),
        sa.Column("undoes", sa.Text),
    )
    op.add_column("trials", sa.Column("replayed", sa.Integer))
    op.add_column("trials", sa.Column("sent", sa.Integer))
    op.add_column("trials", sa.Column("diverged", sa.JSON))
    op.create_table(
        "recordings",
        sa.Column("trial", sa.Text, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "playbacks",
        sa.Column("run_id", sa.Text, primary_key=True),
        sa.Column("task", sa.Text, primary_key=True),
        sa.Column("repeat", sa.Integer, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
