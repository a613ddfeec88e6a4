"""What each kind of table and value looks like in the state."""

import base64
import contextlib
import sqlite3
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import NullPool, create_engine

from recorder.databases.dialects import catalog_of
from recorder.databases.state import Reader, tables_of
from recorder.databases.values import exact
from recorder.errors import TrialFault
from recorder.state.codec import check
from recorder.state.values import same
from tests.environments.sql_shop import read_tables


def connect(url):
    return create_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT").connect()


def run(db, script):
    driver = db.connection.driver_connection
    (driver.executescript if db.dialect.name == "sqlite" else driver.execute)(script)


@pytest.fixture
def sqlite(tmp_path):
    with connect(f"sqlite:///{tmp_path}/app.db") as db:
        yield db


@pytest.fixture
def postgres(postgres_url):
    with connect(postgres_url) as db:
        yield db


@pytest.fixture(params=["sqlite", "postgres"])
def db(request):
    return request.getfixturevalue(request.param)


def assert_values(db, cases):
    columns = ", ".join(f"c{index} {declared}" for index, (declared, _, _) in enumerate(cases))
    values = ", ".join(literal for _, literal, _ in cases)
    run(db, f"CREATE TABLE t (id int PRIMARY KEY, {columns}); INSERT INTO t VALUES (1, {values})")
    state = read_tables(db, None)
    check(state)
    catalog = catalog_of(db)
    [columns] = catalog.pages(*catalog.tables())
    assert repr([value for (value,) in columns]) == repr(list(state["t"]["1"].values()))
    found = list(state["t"]["1"].values())[1:]
    assert [(case, value) for case, value in zip(cases, found, strict=True) if not same(case[2], value)] == []


def test_common_values(db):
    assert_values(
        db,
        [
            ("numeric(10,2)", "19.99", 19.99),
            ("numeric(10,2)", "20.00", 20),
            ("bigint", "9007199254740993", 9007199254740993),
            ("double precision", "1e23", 1e23),
            ("boolean", "true", True),
            ("text", "'3.0'", "3.0"),
            ("text", "NULL", None),
            ("date", "'2026-01-05'", "2026-01-05"),
            ("timestamp", "'2026-01-05 10:30:00.000000'", "2026-01-05T10:30:00"),
            ("time", "'10:30:00.000000'", "10:30:00"),
            (
                "json",
                """'{"a":\n[1, true, 0.12345678901234567891]}'""",
                {"a": [1, True, "0.12345678901234567891"]},
            ),
        ],
    )


def test_sqlite_keeps_values_that_do_not_fit_their_column(sqlite):
    assert_values(
        sqlite,
        [
            ("date", "'next week'", "next week"),
            ("datetime", "'2026-02-31 10:00:00'", "2026-02-31 10:00:00"),
            ("datetime", "1767600000", 1767600000),
            ("integer", "'many'", "many"),
            ("boolean", "2", 2),
            ("json", "'{broken'", "{broken"),
            ("json", f"'{'[' * 5000}{']' * 5000}'", "[" * 5000 + "]" * 5000),
            ("real", "-9e999", "-Infinity"),
            ("text", "x'00ff'", "AP8="),
            ("text", "CAST(x'61ff' AS text)", "a\\xff"),
            ("", "1.5", 1.5),
        ],
    )


def test_postgres_values(postgres):
    run(
        postgres,
        """CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TYPE pair AS (a int, b text);
        CREATE DOMAIN photo AS bytea; SET TimeZone = 'Asia/Tokyo'; SET bytea_output = escape""",
    )
    uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    assert_values(
        postgres,
        [
            ("numeric", "12345678901234567.89", "12345678901234567.89"),
            ("numeric", "1e30", 10**30),
            ("numeric", "1e5000", "1" + "0" * 5000),
            ("numeric", "'NaN'", "NaN"),
            ("numeric", "0.000010", 0.00001),
            ("numeric", "-100.0", -100),
            ("timestamptz", "'0044-03-15 12:00+00 BC'", "0044-03-15T12:00:00+00:00 BC"),
            ("timestamp", "NULL", None),
            ("mood", "'sad'", "sad"),
            ("real", "0.1", 0.1),
            ("float8", "'-Infinity'", "-Infinity"),
            ("money", "19.99", 19.99),
            ("timestamptz", "'2026-01-05 12:00+02'", "2026-01-05T10:00:00+00:00"),
            ("date", "'infinity'", "infinity"),
            ("interval", "'1 month 2 hours'", "P1MT2H"),
            ("uuid", f"'{uuid}'", uuid),
            ("photo", "decode(repeat('ff', 99), 'hex')", base64.b64encode(b"\xff" * 99).decode()),
            ("bytea", "''", ""),
            ("bytea[]", "ARRAY['a'::bytea, NULL]", ["YQ==", None]),
            ("mood[]", "'{sad,glad}'", ["sad", "glad"]),
            ("numeric[]", "'{{1.50},{NULL}}'", [[1.5], [None]]),
            ("pair", "ROW(1, 'x')", {"a": 1, "b": "x"}),
            ("jsonb", """'{"k": null}'""", {"k": None}),
            ("int4range", "'[1,3]'", "[1,4)"),
        ],
    )
    assert postgres.exec_driver_sql("SHOW TimeZone").scalar() == "Asia/Tokyo"


@given(st.decimals(allow_nan=False, allow_infinity=False))
def test_a_decimal_is_never_rounded(number):
    assert Decimal(str(exact(number))) == number


def test_keys(db):
    run(
        db,
        """CREATE TABLE lines (sku text, "order" int, n int, PRIMARY KEY ("order", sku));
        INSERT INTO lines VALUES ('a,b/c', 7, 1);
        CREATE TABLE log (n int, what text);
        INSERT INTO log VALUES (10, 'x'), (9, NULL), (10, 'x'), (NULL, 'y');
        CREATE TABLE no_rows (id int PRIMARY KEY); CREATE TABLE no_key (id int)""",
    )
    assert read_tables(db, None) == {
        "lines": {"7,a%2Cb%2Fc": {"sku": "a,b/c", "order": 7, "n": 1}},
        "log": [{"n": None, "what": "y"}, {"n": 9, "what": None}, *[{"n": 10, "what": "x"}] * 2],
        "no_key": [],
        "no_rows": {},
    }


@pytest.mark.parametrize("rows", ["(NULL), (2)", "(1), ('1')"])
def test_a_null_or_colliding_key_hides_no_row(sqlite, rows):
    run(sqlite, f"CREATE TABLE t (id PRIMARY KEY); INSERT INTO t VALUES {rows}")
    table = read_tables(sqlite, None)["t"]
    assert isinstance(table, list) and len(table) == 2


def test_odd_identifiers(db):
    name = '"Or""der %s :x ?/é"'
    run(
        db,
        f"""CREATE TABLE {name} ("a b" text PRIMARY KEY, t int, "%" int);
        INSERT INTO {name} VALUES ('k', 1, 2)""",
    )
    assert read_tables(db, None) == {'Or"der %s :x ?/é': {"k": {"a b": "k", "t": 1, "%": 2}}}


def test_tables_chooses_and_may_name_a_view(db):
    assert read_tables(db, None) == {}
    run(db, "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int); CREATE VIEW v AS SELECT 1 AS n")
    assert list(read_tables(db, None)) == ["a", "b"]
    assert read_tables(db, ["v", "A"]) == {"v": [{"n": 1}], "a": {}}
    with pytest.raises(TrialFault, match="no table 'c'; it has a, b"):
        read_tables(db, ["c"])


def test_sqlite_internals_are_left_out(sqlite):
    run(
        sqlite,
        """CREATE TABLE a (id integer PRIMARY KEY AUTOINCREMENT, twice AS (id * 2));
        INSERT INTO a DEFAULT VALUES;
        CREATE VIRTUAL TABLE pages USING fts5(body); INSERT INTO pages VALUES ('hi');
        CREATE VIEW broken AS SELECT * FROM gone""",
    )
    assert read_tables(sqlite, None) == {"a": {"1": {"id": 1, "twice": 2}}, "pages": [{"body": "hi"}]}


def test_postgres_shows_each_row_once(postgres):
    run(
        postgres,
        """CREATE SCHEMA audit; CREATE TABLE audit.log (n int); CREATE TABLE nothing ();
        CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (9); INSERT INTO parts VALUES (1);
        CREATE TABLE child () INHERITS (audit.log); INSERT INTO child VALUES (5)""",
    )
    expected = {"audit.log": [], "child": [{"n": 5}], "nothing": [], "parts": {"1": {"id": 1}}}
    assert read_tables(postgres, None) == expected


_EDITS = st.builds(
    str.format,
    st.sampled_from(
        [
            "INSERT INTO t (id, v) VALUES ({0}, {1})",
            "INSERT INTO log VALUES ({1})",
            "UPDATE t SET v = {1} WHERE id = {0}",
            "UPDATE t SET id = {1} WHERE id = {0}",
            "DELETE FROM t WHERE id = {0}",
            "ALTER TABLE t ADD COLUMN c{0} DEFAULT {1}",
            "ALTER TABLE t RENAME COLUMN c{0} TO d{0}",
            "DROP TABLE log",
            "CREATE TABLE log (v boolean)",
        ]
    ),
    st.integers(0, 2),
    st.sampled_from(["NULL", "1", "'1'", "2.5", "x'31'"]),
)


@given(st.lists(_EDITS, max_size=12))
def test_reading_again_equals_reading_afresh(tmp_path_factory, edits):
    url = f"sqlite:///{tmp_path_factory.mktemp('edits')}/app.db"
    reader = Reader()
    with connect(url) as writer, connect(url) as observer:
        run(writer, "PRAGMA synchronous = OFF; CREATE TABLE t (id PRIMARY KEY, v); CREATE TABLE log (v)")
        for edit in edits:
            with contextlib.suppress(sqlite3.Error):
                run(writer, edit)
            assert same(
                reader.read(catalog_of(observer), tables_of(catalog_of(observer), None)),
                read_tables(writer, None),
            )
