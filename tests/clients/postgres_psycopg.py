"""Uses a server through psycopg. The argument is a connection string."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

import psycopg
from psycopg import errors
from psycopg.types.json import Json

Connection = psycopg.Connection[tuple[Any, ...]]

COLUMNS = """id INT PRIMARY KEY, big BIGINT, ratio DOUBLE, price DECIMAL(12, 5), ok BOOLEAN,
    name STRING, raw BYTES, day DATE, clock TIME, stamp TIMESTAMP, tags ARRAY<STRING>,
    nested STRUCT<a INT, b MAP<STRING, INT>>"""
ROW = (
    2**40,
    -1.5e-7,
    Decimal("-12034.00500"),
    True,
    "it's ${x} \\ é\n",
    b"\x00\xff'",
    date(1969, 7, 20),
    time(1, 2, 3, 4000),
    datetime(2024, 3, 9, 10, 11, 12, 120000, UTC),
    ["a,b", "", None, "NULL", '"\\'],
)
NESTED = {"a": 1, "b": {"Key": 2}}


def connect(autocommit: bool = True) -> Connection:
    return psycopg.connect(sys.argv[1], autocommit=autocommit)


@contextmanager
def raises(kind: type[Exception], part: str = "") -> Iterator[None]:
    try:
        yield
    except kind as error:
        assert part in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")


def create(db: Connection, kind: str, name: str, columns: str) -> None:
    db.execute(
        f"CREATE {kind} {name} ({columns}) WITH (KAFKA_TOPIC='{name}', VALUE_FORMAT='JSON')"
    )


def every_type_in_both_formats(db: Connection) -> None:
    create(db, "TABLE", "things", COLUMNS)
    for key, mark in enumerate(["%t", "%b"]):
        marks = ", ".join([mark] * 12)
        db.execute(f"INSERT INTO things VALUES ({marks})", (key, *ROW, Json(NESTED)))
        for binary in (False, True):
            query = f"SELECT * FROM things WHERE id = {mark}"
            rows = db.execute(query, (key,), binary=binary).fetchall()
            assert rows == [(key, *ROW, NESTED)], rows
    spliced = psycopg.ClientCursor(db).execute("SELECT %s, %s, %s", ROW[4:7])
    assert spliced.fetchone() == ROW[4:7]


def parameters_take_the_types_of_their_places(db: Connection) -> None:
    query = b"""SELECT $1, UCASE($2), ratio + $3 FROM things
        WHERE id IN ($4, 7) AND stamp > $5 AND price < $6 AND $7 LIMIT $8"""
    db.pgconn.prepare(b"typed", query)
    described = db.pgconn.describe_prepared(b"typed")
    types = [db.adapters.types[described.param_type(n)].name for n in range(8)]
    assert types == [
        "text",
        "text",
        "float8",
        "int4",
        "timestamptz",
        "numeric",
        "bool",
        "int8",
    ], types
    rows = db.execute("SELECT id FROM things WHERE price < %s LIMIT %s", ("1e-9", 1))
    assert rows.fetchall() == [(0,)]
    rows = db.execute("SELECT id FROM things WHERE id = ANY(%s)", ([1, 5],))
    assert rows.fetchall() == [(1,)]
    with raises(errors.InvalidTextRepresentation, '$1: "one"'):
        db.execute("SELECT * FROM things WHERE id = %s", ("one",))
    assert (
        db.execute("UPDATE things SET big = %s WHERE id = %s", ("5", "1")).rowcount == 1
    )
    assert db.execute("DELETE FROM things WHERE big = %s", ("5",)).rowcount == 1


def a_prepared_lookup_follows_its_table(db: Connection) -> None:
    def look_up(key: int) -> list[tuple[Any, ...]]:
        return db.execute(
            "SELECT v FROM kv WHERE k = %s", (key,), prepare=True
        ).fetchall()

    create(db, "TABLE", "kv", "k INT PRIMARY KEY, v STRING")
    db.cursor().executemany("INSERT INTO kv VALUES (%s, %s)", [(1, "a"), (2, "b")])
    assert [look_up(key) for key in (1, 2, 3)] == [[("a",)], [("b",)], []]
    with connect() as other:
        other.execute("DROP TABLE kv DELETE TOPIC")
        create(other, "TABLE", "kv", "k INT PRIMARY KEY, w INT, v STRING")
        other.execute("INSERT INTO kv VALUES (1, 0, 'new')")
        assert look_up(1) == [("new",)]
        other.execute("DROP TABLE kv DELETE TOPIC")
        create(other, "TABLE", "kv", "k INT PRIMARY KEY, v INT")
        with raises(errors.FeatureNotSupported, "result type"):
            look_up(1)


def names_read_as_in_postgres(db: Connection) -> None:
    create(db, "STREAM", "names", 'plain INT, `lower` INT, "Mixed" INT')
    query = 'SELECT "plain", "lower", "Mixed", PLAIN AS "UP" FROM "public"."names"'
    columns = [column.name for column in db.execute(query).description or []]
    assert columns == ["plain", "lower", "Mixed", "UP"], columns


def transactions_gather_inserts(db: Connection) -> None:
    def keys() -> list[int]:
        return [key for (key,) in db.execute("SELECT k FROM kv")]

    with connect(autocommit=False) as other:
        notices: list[str | None] = []
        other.add_notice_handler(lambda notice: notices.append(notice.severity))
        other.execute("INSERT INTO kv VALUES (1, 1)")
        assert keys() == []
        other.rollback()
        other.execute("INSERT INTO kv VALUES (2, 2)")
        other.commit()
        assert (keys(), notices) == ([2], [])
        other.execute("INSERT INTO kv VALUES (3, 3)")
        with raises(errors.UndefinedTable, '"absent"'):
            other.execute("SELECT * FROM absent")
        with raises(errors.InFailedSqlTransaction):
            other.execute("SELECT 1")
        other.commit()
        assert keys() == [2]
        other.execute("INSERT INTO kv VALUES (4, 4)")
        assert other.execute("SELECT v FROM kv WHERE k = 4").fetchall() == [(4,)]
        other.rollback()
        assert (keys(), notices) == ([2, 4], ["WARNING"])
        other.read_only = True
        with raises(errors.ReadOnlySqlTransaction):
            other.execute("INSERT INTO kv VALUES (5, 5)")


def copy_is_all_or_nothing(db: Connection) -> None:
    with db.cursor().copy("COPY things FROM STDIN") as copy:
        copy.write_row((10, *ROW, Json(NESTED)))
    rows = db.execute("SELECT * FROM things WHERE id = 10").fetchall()
    assert rows == [(10, *ROW, NESTED)], rows
    with (
        raises(errors.InvalidTextRepresentation, "line 2: column v"),
        db.cursor().copy("COPY kv FROM STDIN (FORMAT csv)") as copy,
    ):
        copy.write("20,1\n21,x\n")
    assert db.execute("SELECT * FROM kv WHERE k = 20").fetchall() == []


def push_queries_stream(db: Connection) -> None:
    with connect() as reader, reader.cursor("changes") as cursor:
        cursor.execute("SELECT k, v FROM kv WHERE k = %s EMIT CHANGES", (2,))
        assert cursor.fetchmany(100) == [(2, 2, False)]
        db.execute("DELETE FROM kv WHERE k = 2")
        assert [(row[0], row[2]) for row in cursor.fetchmany(100)] == [(2, True)]
    query = "COPY (SELECT k FROM kv EMIT CHANGES LIMIT 2) TO STDOUT"
    with connect() as reader, reader.cursor().copy(query) as copy:
        assert copy.read_row() == ("4", "f")
        db.execute("INSERT INTO kv VALUES (6, 6)")
        assert list(copy.rows()) == [("6", "f")]


def statements_can_be_cancelled(db: Connection) -> None:
    rows = db.cursor().stream("SELECT k FROM kv WHERE k = 6 EMIT CHANGES")
    assert next(rows) == (6, False)
    threading.Thread(target=db.cancel).start()
    with raises(errors.QueryCanceled):
        next(rows)
    db.execute("SET statement_timeout = '50ms'")
    endless = "SELECT count(*) FROM " + ", ".join(f"pg_type t{n}" for n in range(9))
    for query in ("SELECT k FROM kv EMIT CHANGES", endless):
        with raises(errors.QueryCanceled, "time limit"):
            db.execute(query)
    db.execute("DISCARD ALL")
    assert db.execute("SHOW statement_timeout").fetchall() == [("0",)]


def the_catalog_can_only_be_read(db: Connection) -> None:
    for query in (
        "WITH c AS (SELECT 1 FROM pg_class) DELETE FROM pg_class",
        "SELECT * FROM pg_class, pragma_database_list",
    ):
        with raises(errors.FeatureNotSupported):
            db.execute(query)
    query = (
        "SELECT relname, relhasindex FROM pg_class WHERE relname = ANY(%s) ORDER BY 1"
    )
    rows = db.execute(query, (["kv", "names"],)).fetchall()
    assert rows == [("kv", True), ("names", False)], rows


with connect() as connection:
    every_type_in_both_formats(connection)
    parameters_take_the_types_of_their_places(connection)
    a_prepared_lookup_follows_its_table(connection)
    names_read_as_in_postgres(connection)
    transactions_gather_inserts(connection)
    copy_is_all_or_nothing(connection)
    push_queries_stream(connection)
    statements_can_be_cancelled(connection)
    the_catalog_can_only_be_read(connection)
