"""Real migrations as a trial's agent. Afterwards the same command is run alone, on the original."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from sqlalchemy import NullPool, create_engine

from recorder.databases.dialects import catalog_of
from recorder.state.keys import SCHEMA
from tests.environments.sql_shop import read_tables
from tests.frameworks import python_with

DJANGO_SETTINGS = """
import dj_database_url
SECRET_KEY = "test"
DATABASES = {"default": dj_database_url.config()}
INSTALLED_APPS = [f"django.contrib.{app}" for app in ("auth", "contenttypes", "sessions", "sites")]
SITE_ID = 1
"""
DJANGO_USERS = """
INSERT INTO auth_user (password, last_login, is_superuser, username, first_name, last_name, email, is_staff,
    is_active, date_joined) VALUES ('x', '2026-01-05 10:00:00', true, 'ann', 'Ann', 'Lee', 'a@example.com',
    true, true, '2026-01-05 10:00:00')
"""
ALEMBIC_ENV = """
import os
from alembic import context
from sqlalchemy import create_engine

with create_engine(os.environ["DATABASE_URL"].replace("postgres:", "postgresql+psycopg:")).connect() as db:
    context.configure(db)
    with context.begin_transaction():
        context.run_migrations()
"""
REVISION = (
    "import sqlalchemy as sa\nfrom alembic import op\nrevision, down_revision = {!r}, {!r}\ndef upgrade():{}"
)
FIRST = """
    orders = op.create_table("orders", sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("cents", sa.Integer), sa.Column("note", sa.Text))
    op.create_table("old", sa.Column("id", sa.Integer, primary_key=True))
    op.bulk_insert(orders, [{"cents": 198, "note": "a"}, {"cents": 99, "note": None}])
"""
SECOND = """
    op.add_column("orders", sa.Column("total", sa.Numeric(10, 2)))
    op.execute("UPDATE orders SET total = cents / 100.0")
    with op.batch_alter_table("orders") as orders:
        orders.drop_column("cents")
        orders.alter_column("note", new_column_name="remark", type_=sa.String(50))
        orders.create_index("by_total", ["total"])
    op.create_table("refunds", sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("order_id", sa.Integer, sa.ForeignKey("orders.id")),
        sa.Column("why", sa.Enum("late", name="why")))
    op.execute("INSERT INTO refunds (order_id, why) VALUES (2, 'late')")
    op.rename_table("old", "older")
"""


@pytest.fixture(params=["sqlite", "large sqlite", "postgresql"])
def url(request, tmp_path, monkeypatch):
    """The programs get it in another spelling than the suite does."""
    if request.param == "postgresql":
        found = request.getfixturevalue("postgres_url")
        monkeypatch.setenv("DATABASE_URL", found.replace("postgresql+psycopg:", "postgres:"))
        return found
    monkeypatch.setenv("TRIALSCOPE_SQLITE_COMPARE_MIB", "0" if request.param == "large sqlite" else "8")
    monkeypatch.setenv("DATABASE_URL", "sqlite:///./app.db")
    return f"sqlite:///{tmp_path}/app.db"


def connect(url):
    return create_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT").connect()


def contents(url):
    with connect(url) as db:
        definitions = {(each.kind, each.name): each.text for each in catalog_of(db).definitions()}
        return without_times(read_tables(db, None)), definitions


def without_times(state):
    for row in state.get("django_migrations", {}).values():
        del row["applied"]
    return state


def record_and_compare(cli, url, command):
    """Returns what the trial saw of the schema."""
    suite = {"environment": {"kind": "observed", "database": url}}
    Path("suite.yaml").write_text(json.dumps(suite | {"tasks": [{"id": "t", "prompt": "Go.", "expect": {}}]}))
    before = contents(url)
    cli("run", "suite.yaml", "--name", "r", "--agent", shlex.join(map(str, command)))
    trial, state = cli.json("show", "r/t/1"), cli.json("state", "r/t/1")
    assert (trial["end"], trial["verdict"]) == ("done", "fail") and contents(url) == before
    subprocess.run(command, check=True, capture_output=True)
    (rows, definitions), schema = contents(url), state.pop(SCHEMA)
    assert without_times(state) == rows
    seen = {(kind, name): each["now"] for kind, named in schema.items() for name, each in named.items()}
    differing = {key for key in before[1] | definitions if before[1].get(key) != definitions.get(key)}
    assert seen == {key: definitions.get(key) for key in differing if key[0] not in ("grants", "sequences")}
    return schema


@pytest.mark.examples
def test_alembic_migrates_a_copy_as_it_does_the_database_itself(cli, url):
    Path("migrations/versions").mkdir(parents=True)
    Path("alembic.ini").write_text("[alembic]\nscript_location = migrations\n")
    Path("migrations/env.py").write_text(ALEMBIC_ENV)
    Path("migrations/versions/a.py").write_text(REVISION.format("a", None, FIRST))
    Path("migrations/versions/b.py").write_text(REVISION.format("b", "a", SECOND))
    upgrade = [sys.executable, "-m", "alembic", "upgrade"]
    subprocess.run([*upgrade, "a"], check=True)
    schema = record_and_compare(cli, url, [*upgrade, "head"])
    assert set(schema["tables"]) == {"orders", "refunds", "old", "older"}


@pytest.mark.examples
def test_django_migrates_a_copy_as_it_does_the_database_itself(cli, url, monkeypatch):
    Path("settings.py").write_text(DJANGO_SETTINGS)
    monkeypatch.setenv("PYTHONHASHSEED", "0")  # Django numbers its content types in the order of a set
    python = python_with(Path(__file__).with_name("requirements.txt"))
    migrate = [python, "-m", "django", "migrate", "--settings", "settings"]
    subprocess.run([*migrate, "auth", "0001"], check=True, capture_output=True)
    with connect(url) as db:
        db.exec_driver_sql(DJANGO_USERS)
    schema = record_and_compare(cli, url, migrate)
    assert {"auth_user", "django_content_type", "django_session"} <= set(schema["tables"])
