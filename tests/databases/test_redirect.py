"""Every spelling of the original database leads to the copy, and nothing else is touched."""

import contextlib
import shlex
import socket
import sqlite3
import sys

import pytest
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import make_url

from recorder.databases.redirect import Redirect

POSTGRES = Redirect(make_url("postgresql+psycopg://shop:secret@localhost/app"), "copy")


@pytest.fixture(autouse=True)
def no_defaults(monkeypatch):
    for name in ("PGHOST", "PGPORT"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    "spelling",
    [
        "postgres://shop:secret@localhost/{}",
        "postgresql://shop@127.0.0.1:5432/{}?sslmode=disable",
        "postgresql+asyncpg://other:p%40ss@[::1]/{}",
        "postgis://shop:p@ss@LOCALHOST/{}",
        "postgresql:///{}",
        "postgresql:///{}?host=/var/run/postgresql&user=a@b",
        "postgresql://%2Ftmp/{}",
        "postgresql://192.0.2.1:6000,localhost:5432/{}",
        f"postgresql://{socket.gethostname()}/{{}}",
        "jdbc:postgresql://localhost:5432/{}?user=shop",
        "dbname={} user=shop",
        "host=127.0.0.1 port=5432 dbname = {} password='a b'",
        "pgsql:host=localhost;dbname={}",
        "Server=localhost;Port=5432;Database={};Username=shop",
    ],
)
def test_only_the_name_in_a_postgres_address_changes(spelling):
    assert POSTGRES.variables({"DSN": spelling.format("app")}, []) == {"DSN": spelling.format("copy")}


@pytest.mark.parametrize(
    "spelling",
    [
        "postgresql://localhost/other?dbname=app",
        "postgresql://app@localhost",
        "dbname='app'",
        "postgres:///%61pp",
    ],
)
def test_libpq_itself_reads_the_copy_from_what_was_rewritten(spelling):
    assert conninfo_to_dict(POSTGRES.variables({"DSN": spelling}, [])["DSN"])["dbname"] == "copy"


@pytest.mark.parametrize(
    ("given", "changed"),
    [
        ({"PGDATABASE": "app"}, ["PGDATABASE"]),
        ({"PGUSER": "app", "PGHOST": "127.0.0.1"}, ["PGDATABASE"]),
        ({"DB_NAME": "app", "DB_USER": "app", "APP_NAME": "app", "PORT": "8000"}, ["DB_NAME"]),
        ({"POSTGRES_DB": "app", "SHOP_DATABASE_NAME": "app"}, ["POSTGRES_DB", "SHOP_DATABASE_NAME"]),
        ({"SHOP_DB": "app", "SHOP_PORT": "8000"}, ["SHOP_DB"]),
        ({"PGDATABASE": "app", "PGPORT": "6000"}, []),
        ({"DB_NAME": "app", "DB_HOST": "192.0.2.1"}, []),
        ({"MONGO_DB": "app", "A": "mysql://localhost/app", "B": "postgres://localhost/app_test"}, []),
        (
            {"A": "postgres://192.0.2.1/app", "B": "postgres://localhost:6000/app", "C": "port=1 dbname=app"},
            [],
        ),
    ],
)
def test_a_name_in_a_variable_of_its_own_changes_unless_it_is_on_another_server(given, changed):
    assert POSTGRES.variables(given, []) == dict.fromkeys(changed, "copy")


def test_a_service_of_libpq_leads_to_the_copy(tmp_path):
    (tmp_path / "services").write_text("[shop]\nhost=localhost\ndbname=app\n\n[other]\ndbname=reports\n")
    text = POSTGRES.service_file({"PGSERVICEFILE": str(tmp_path / "services")})
    assert text == "[shop]\nhost=localhost\ndbname=copy\n[other]\ndbname=reports\n"


@pytest.fixture
def sqlite(tmp_path):
    (tmp_path / "app.db").touch()
    (tmp_path / "other.db").touch()
    (tmp_path / "link.db").symlink_to("app.db")
    return Redirect(make_url(f"sqlite:///{tmp_path}/app.db"), "/trial/app.db")


@pytest.mark.parametrize(
    "spelling",
    [
        "{}",
        "sqlite:///{}",
        "sqlite+aiosqlite:///{}?timeout=5",
        "sqlite:{}",
        "file:{}?mode=rw",
        "jdbc:sqlite:{}",
        "sqlite:///file:{}?uri=true",
        "Data Source={};Cache=Shared",
    ],
)
def test_only_the_path_in_a_sqlite_address_changes(sqlite, tmp_path, spelling):
    for path in ("app.db", "./app.db", "link.db", f"{tmp_path}/app.db", f"../{tmp_path.name}/app.db"):
        [changed] = sqlite.variables({"DB": spelling.format(path)}, [tmp_path]).values()
        assert changed == spelling.format("/trial/app.db")
    assert sqlite.variables({"DB": spelling.format("other.db"), "LONG": "x" * 9000}, [tmp_path]) == {}


def test_a_variable_of_an_env_file_is_set_unless_it_is_set_already(sqlite, tmp_path):
    text = '\ufeffexport NAME=app\r\nURL="sqlite:///./${NAME}.db" # ours\r\nSET=app.db\r\nKEY=secret\r\n'
    (tmp_path / ".env").write_bytes(text.encode())
    (tmp_path / "backend").mkdir()
    (tmp_path / "backend" / ".env").write_text("INNER=../app.db\nKEY=../app.db\n")
    found = sqlite.variables({"SET": "other.db"}, [tmp_path])
    assert found == {"URL": "sqlite:////trial/app.db", "INNER": "/trial/app.db"}


def test_an_agent_finds_the_copy_through_the_env_file_beside_its_script(cli, tmp_path):
    with contextlib.closing(sqlite3.connect("app.db")) as db:
        db.executescript("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)")
    (folder := tmp_path / "src" / "shop").mkdir(parents=True)
    (folder / ".env").write_text("SHOP_DB=./app.db\n")
    (folder / "agent.py").write_text(
        "import dotenv, os, sqlite3\ndotenv.load_dotenv()\n"
        "sqlite3.connect(os.environ['SHOP_DB'], isolation_level=None).execute('DELETE FROM t')"
    )
    (tmp_path / "suite.yaml").write_text(
        "environment: {kind: observed, database: 'sqlite:///app.db'}\n"
        "tasks: [{id: t, prompt: Go., expect: {/t/1: {$absent: true}}}]"
    )
    before = (tmp_path / "app.db").read_bytes()
    report = cli.json("run", "suite.yaml", "--agent", shlex.join([sys.executable, "src/shop/agent.py"]))
    assert report["passed"] == 1 and (tmp_path / "app.db").read_bytes() == before
