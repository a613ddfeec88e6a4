"""Escalations, tags, stored diagnoses, a label's detail, and rulings that name a label or are undone."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("tasks", sa.Column("tags", sa.Text))
    op.add_column("trials", sa.Column("write_rejected", sa.Boolean))
    op.add_column("trials", sa.Column("end_state", sa.Text))
    op.add_column("labels", sa.Column("detail", sa.Text))
    op.add_column("rulings", sa.Column("label", sa.Text))
    op.add_column("rulings", sa.Column("undoes", sa.Text))
    op.add_column("approvals", sa.Column("reason", sa.Text))
    op.create_table(
        "diagnoses",
        sa.Column("trial", sa.Text, primary_key=True),
        sa.Column("grading", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("run_id", sa.Text, nullable=False, index=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "why_cache",
        sa.Column("run_id", sa.Text, primary_key=True),
        sa.Column("basis", sa.Text, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "escalations",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("suite", sa.Text, nullable=False),
        sa.Column("cause", sa.Text, nullable=False),
    )
    op.create_table(
        "escalation_events",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("escalation", sa.Integer, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table("undelivered", sa.Column("event", sa.Text, primary_key=True))
