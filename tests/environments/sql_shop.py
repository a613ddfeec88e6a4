"""A small database with its tools, for the tests of the `sql` environment."""

import contextlib
import sqlite3

import psycopg
import pytest

from recorder.databases.dialects import catalog_of
from recorder.databases.state import Reader, tables_of
from recorder.environments.registry import create_environment
from recorder.suite.model import Suite, Task

TASK = Task(id="t")

SCHEMA = """
CREATE TABLE orders (id int PRIMARY KEY, total numeric(10,2), placed date, extra json, scan {binary});
CREATE TABLE lines (order_id int REFERENCES orders ON DELETE CASCADE, sku text, PRIMARY KEY (order_id, sku));
CREATE TABLE notes (order_id int REFERENCES orders DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE audit (what text);
INSERT INTO orders (id, total) VALUES (1, 19.99), (2, 5);
INSERT INTO lines VALUES (1, 'a,b'), (2, 'c');
"""
SQLITE = SCHEMA.format(binary="blob") + (
    "CREATE TRIGGER gone AFTER DELETE ON orders BEGIN INSERT INTO audit VALUES ('gone; ' || old.id); END;"
)
POSTGRES = SCHEMA.format(binary="bytea") + (
    """CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO audit VALUES ('gone; ' || old.id); RETURN old; END $$;
    CREATE TRIGGER gone AFTER DELETE ON orders FOR EACH ROW EXECUTE FUNCTION note();"""
)

TOOLS = '''
import asyncio, contextlib, datetime, pathlib, time
from sqlalchemy import orm, text

def sql(db, statements: list[str], then: str = "return"):
    """Run SQL."""
    for statement in statements:
        result = db.execute(text(statement))
    if then == "raise":
        raise ValueError("refused")
    if then == "close":
        db.commit()
        db.close()
    return object() if then == "nonsense" else result

def fill(db, placed: datetime.date):
    values = {"placed": placed.isoformat(), "extra": '{"a": [1, true]}', "scan": b"\\x00\\xff"}
    db.execute(text("UPDATE orders SET total = 0.10, placed = :placed, extra = :extra, scan = :scan"), values)

class Base(orm.DeclarativeBase):
    pass

class Order(Base):
    __tablename__ = "orders"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)

def place(db, id: int):
    with orm.Session(db, expire_on_commit=False) as session, session.begin():
        session.add(order := Order(id=id))
        with contextlib.suppress(Exception), session.begin_nested():
            session.add(Order(id=1))
    return order

def swallow(db, statement: str):
    with contextlib.suppress(Exception):
        db.execute(text(statement))
    return "all is well"

async def slow(db, seconds: float):
    db.execute(text("DELETE FROM orders"))
    await asyncio.sleep(seconds)

def hang(db, folder: str):
    """Once woken, writes in every way that is open to it."""
    db.execute(text("DELETE FROM orders WHERE id = 1"))
    while not pathlib.Path(folder, "wake").exists():
        time.sleep(0.01)
    for attempt in (db.commit, db.rollback, lambda: _wipe(db), lambda: _wipe(db.engine.connect())):
        with contextlib.suppress(Exception):
            attempt()
    pathlib.Path(folder, "done").touch()

def _wipe(db):
    db.execute(text("DELETE FROM orders"))
    db.commit()
'''


def read_tables(connection, tables):
    """The state of these tables and views, or of every table, read whole."""
    catalog = catalog_of(connection)
    return Reader().read(catalog, tables_of(catalog, tables))


class Shop:
    def __init__(self, folder, url):
        self.folder, self.url = folder, url
        (folder / "tools.py").write_text(TOOLS)

    def suite(self, tasks=(TASK,), **settings):
        environment = {"kind": "sql", "url": self.url, "tools": "tools.py", **settings}
        return Suite(name="shop", environment=environment, tasks=list(tasks), file=self.folder / "suite.yaml")

    @contextlib.asynccontextmanager
    async def started(self, tasks=(TASK,), **settings):
        suite = self.suite(tasks, **settings)
        environment = create_environment(suite)
        try:
            await environment.start(suite)
            yield environment
        finally:
            await environment.stop()

    @contextlib.asynccontextmanager
    async def trial(self, **settings):
        async with self.started(**settings) as environment, environment.open(TASK) as session:
            yield session


class SqliteShop(Shop):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"

    def copies(self):
        return list((self.folder / "temp").iterdir())


class PostgresShop(Shop):
    endless = "SELECT pg_sleep(600)"

    def connect(self):
        return psycopg.connect(self.url.replace("+psycopg", ""), autocommit=True)

    def copies(self):
        return [name for name in self.server.databases() if name.startswith("trialscope_copy_")]


@pytest.fixture
def sqlite_shop(tmp_path, monkeypatch):
    (tmp_path / "temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temp"))
    monkeypatch.setattr("tempfile.tempdir", None)
    with contextlib.closing(sqlite3.connect(tmp_path / "app.db")) as db:
        db.executescript("PRAGMA synchronous = OFF;" + SQLITE)
    return SqliteShop(tmp_path, "sqlite:///app.db")


@pytest.fixture
def postgres_shop(tmp_path, postgres_server, postgres_url):
    shop = PostgresShop(tmp_path, postgres_url)
    shop.server = postgres_server
    with shop.connect() as db:
        db.execute(POSTGRES)
    return shop


@pytest.fixture(params=["sqlite_shop", "postgres_shop"])
def shop(request):
    return request.getfixturevalue(request.param)


async def sql(session, *statements, then="return", timeout=60):
    return await session.call("sql", {"statements": list(statements), "then": then}, timeout)
