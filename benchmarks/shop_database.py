"""A shop's database of any size, on SQLite or PostgreSQL, and suites that act on it."""

import json
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.measuring import Skipped

TABLES = ("customers", "orders", "items")
_CACHE = Path(tempfile.gettempdir(), "trialscope-benchmark-databases")
_NUMBERS = {
    "sqlite": "(WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {0}) SELECT i FROM n)",
    "postgresql": "generate_series(1, {0}::bigint) i",
}
_DAYS = {
    "sqlite": "datetime(1767225600 + i * 7, 'unixepoch')",
    "postgresql": "timestamp '2026-01-01' + i * interval '7 seconds'",
}
_SCHEMA = """
CREATE TABLE customers (id integer PRIMARY KEY, name text, email text);
CREATE TABLE orders (id integer PRIMARY KEY, customer_id int, status text,
                     total numeric(10, 2), placed timestamp);
CREATE TABLE items (id integer PRIMARY KEY, order_id int, sku text, quantity int);
INSERT INTO customers SELECT i, 'Customer ' || i, 'c' || (i * 7919 % 1000003) || '@example.com'
FROM {customers};
INSERT INTO orders SELECT i, 1 + i * 7919 % {count}, 'open', i * 104729 % 50000 / 100.0, {day} FROM {orders};
INSERT INTO items SELECT i, i, 'SKU-' || (i * 7919 % 5000), 1 + i % 4 FROM {items};
"""
_TOOLS = '''
from sqlalchemy import text

def get_order(db, id: int):
    """Look up an order."""
    return db.execute(text("SELECT * FROM orders WHERE id = :id"), {"id": id}).one()

def close_orders(db, first: int, count: int = 1):
    """Close orders."""
    query = "UPDATE orders SET status = 'closed' WHERE id >= :first AND id < :first + :count"
    db.execute(text(query), {"first": first, "count": count})

def add_item(db, id: int):
    """Add an item to the first order."""
    db.execute(text("INSERT INTO items VALUES (:id, 1, 'SKU-1', 1)"), {"id": id})
'''


@contextmanager
def postgres_server() -> Iterator[str]:
    """The URL of a server, up to the name of a database. On one that is given, the databases are kept."""
    if given := os.environ.get("TRIALSCOPE_BENCHMARK_POSTGRES"):
        yield given.rstrip("/") + "/"
        return
    postgres: Any = __import__("tests.postgres").postgres
    try:
        with postgres.temporary_server() as server:
            yield server.url("").replace("+psycopg", "")
    except postgres.Unavailable as cause:
        raise Skipped(f"needs PostgreSQL: {cause}") from None


def connect(url: str) -> Any:
    if url.startswith("sqlite"):
        return sqlite3.connect(url.removeprefix("sqlite:///"))
    import psycopg

    return psycopg.connect(url, autocommit=True)


def shop(rows: int, server: str | None) -> str:
    """Its URL. It is made on first use, in the temporary folder or on the server."""
    kind, name = "postgresql" if server else "sqlite", f"trialscope_shop_{rows}"
    shares = dict(zip(TABLES, (rows // 10, rows * 6 // 10, rows * 3 // 10), strict=True))
    numbers = {table: _NUMBERS[kind].format(count) for table, count in shares.items()}
    script = _SCHEMA.format(**numbers, count=shares["customers"], day=_DAYS[kind])
    if server is None:
        _CACHE.mkdir(exist_ok=True)
        if not (file := _CACHE / f"{name}.db").exists():
            (draft := file.with_suffix(".part")).unlink(missing_ok=True)
            with closing(sqlite3.connect(draft)) as db:
                db.executescript("PRAGMA journal_mode = OFF;" + script)
            draft.rename(file)
        return f"sqlite:///{file}"
    with connect(server + "postgres") as db:
        if not db.execute("SELECT FROM pg_database WHERE datname = %s", (name,)).fetchall():
            db.execute(f"DROP DATABASE IF EXISTS {name}_part")
            db.execute(f"CREATE DATABASE {name}_part")
            with connect(f"{server}{name}_part") as new:
                new.execute(script)
                new.execute("VACUUM ANALYZE")
            db.execute(f"ALTER DATABASE {name}_part RENAME TO {name}")
    return server + name


def write_suite(folder: Path, url: str, keep: str, tasks: dict[str, tuple[Any, list[Any]]]) -> list[str]:
    """`tasks` gives each one's `expect` and the agent's calls. Returns the suite and the model to run."""
    folder.mkdir(parents=True)
    suite = {
        "name": "shop",
        "environment": {"kind": "sql", "url": url, "tools": "tools.py", "keep": keep},
        "tools": {"get_order": {"effect": "read"}},
        "forbid": ["/customers/**"],
        "tasks": [{"id": name, "prompt": "Please.", "expect": expect} for name, (expect, _) in tasks.items()],
    }
    (folder / "tools.py").write_text(_TOOLS)
    (folder / "suite.yaml").write_text(json.dumps(suite))
    (folder / "script.json").write_text(json.dumps({name: calls for name, (_, calls) in tasks.items()}))
    return [str(folder / "suite.yaml"), f"scripted/{folder / 'script.json'}"]
