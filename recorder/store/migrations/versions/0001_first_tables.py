"""The first format. It has been released, so this file never changes."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "blobs",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("suite", sa.Text, nullable=False),
        sa.Column("repeats", sa.Integer, nullable=False),
        sa.Column("tasks", sa.Integer, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("created", sa.Text, nullable=False),
        sa.Column("settings", sa.JSON, nullable=False),
        sa.Column("source", sa.Text),
        sa.Column("parent", sa.Text),
        sa.Column("grading", sa.Integer, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("breakpoints", sa.JSON, nullable=False),
        sa.Column("added", sa.Text, nullable=False),
        sa.Column("request", sa.Text),
        sa.Column("owner", sa.Text),
        sa.Column("heartbeat", sa.Double),
    )
    op.create_table(
        "gradings",
        sa.Column("run_id", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("at", sa.Text, nullable=False),
        sa.Column("suite", sa.Text, nullable=False),
    )
    op.create_table(
        "tasks",
        sa.Column("run_id", sa.Text, primary_key=True),
        sa.Column("grading", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("system", sa.Text, nullable=False),
        sa.Column("tools", sa.Text, nullable=False),
        sa.Column("initial", sa.Text),
        sa.Column("details", sa.Text, nullable=False),
    )
    op.create_table(
        "trials",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("run_id", sa.Text, nullable=False),
        sa.Column("task", sa.Text, nullable=False),
        sa.Column("repeat", sa.Integer, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("newest", sa.Boolean, nullable=False),
        sa.Column("verdict", sa.Text, nullable=False),
        sa.Column("end", sa.Text),
        sa.Column("silent", sa.Boolean, nullable=False),
        sa.Column("source_verdict", sa.Text),
        sa.Column("ruling", sa.Text),
        sa.Column("disputed", sa.Boolean, nullable=False),
        sa.Column("labelled", sa.Boolean, nullable=False),
        sa.Column("steered", sa.Boolean, nullable=False),
        sa.Column("forbidden", sa.Boolean, nullable=False),
        sa.Column("states", sa.Text, nullable=False),
        sa.Column("steps", sa.Integer, nullable=False),
        sa.Column("discrepancies", sa.Integer, nullable=False),
        sa.Column("error", sa.Text),
        sa.Column("started", sa.Text),
        sa.Column("seconds", sa.Double),
        sa.Column("input_tokens", sa.BigInteger),
        sa.Column("output_tokens", sa.BigInteger),
        sa.Column("cost", sa.Double),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("causes", sa.Text),
        sa.Column("tools", sa.Text),
        sa.Column("paths", sa.Text),
        sa.Column("live_text", sa.Text),
    )
    op.create_index("trials_by_place", "trials", ["run_id", "task", "repeat", "attempt"], unique=True)
    op.create_index("trials_by_revision", "trials", ["run_id", "revision"])
    op.create_table(
        "chunks",
        sa.Column("trial", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("step", sa.Integer, nullable=False),
        sa.Column("activity", sa.Text),
        sa.Column("alert", sa.Text),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "transcripts",
        sa.Column("trial", sa.Text, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "search_pages",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("run_id", sa.Text, nullable=False),
        sa.Column("trials", sa.Text, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_index("ix_search_pages_run_id", "search_pages", ["run_id"])
    op.create_table(
        "judgements",
        sa.Column("trial", sa.Text, primary_key=True),
        sa.Column("grading", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("verdict", sa.Text, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "labels",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("run_id", sa.Text, nullable=False),
        sa.Column("trial", sa.Text, nullable=False),
        sa.Column("label", sa.Text),
        sa.Column("reviewer", sa.Text, nullable=False),
        sa.Column("discrepancy", sa.Text),
        sa.Column("step", sa.Integer),
        sa.Column("severity", sa.Text),
        sa.Column("note", sa.Text),
        sa.Column("at", sa.Text, nullable=False),
    )
    op.create_index("ix_labels_run_id", "labels", ["run_id"])
    op.create_index("ix_labels_trial", "labels", ["trial"])
    op.create_table(
        "rulings",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("run_id", sa.Text, nullable=False),
        sa.Column("trial", sa.Text, nullable=False),
        sa.Column("verdict", sa.Text, nullable=False),
        sa.Column("reviewer", sa.Text, nullable=False),
        sa.Column("note", sa.Text, nullable=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("at", sa.Text, nullable=False),
    )
    op.create_index("ix_rulings_run_id", "rulings", ["run_id"])
    op.create_index("ix_rulings_trial", "rulings", ["trial"])
    op.create_table(
        "approvals",
        sa.Column("trial", sa.Text, primary_key=True),
        sa.Column("step", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("run_id", sa.Text, nullable=False),
        sa.Column("tool", sa.Text, nullable=False),
        sa.Column("args", sa.LargeBinary, nullable=False),
        sa.Column("approved", sa.Boolean),
        sa.Column("reviewer", sa.Text),
    )
    op.create_table(
        "shifts",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("run_id", sa.Text, nullable=False),
        sa.Column("seat", sa.Integer, nullable=False),
    )
    op.create_table(
        "claims",
        sa.Column("run_id", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("task", sa.Text, nullable=False),
        sa.Column("repeat", sa.Integer, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("seat", sa.Integer),
        sa.Column("losses", sa.Integer, nullable=False),
    )
    op.create_index("claims_by_seat", "claims", ["run_id", "seat", "position"])
    op.create_table(
        "budgets",
        sa.Column("run_id", sa.Text, primary_key=True),
        sa.Column("cost", sa.Double, nullable=False),
        sa.Column("tokens", sa.BigInteger, nullable=False),
        sa.Column("next_request", sa.Double, nullable=False),
    )
