"""Compares the TPC-H queries, as views, with DuckDB before and after changes.

Usage: tpch.py ADDRESS {check | time} FILES SCALE_FACTOR THREADS

FILES is the server's --files. `time` takes one view at a time, and prints a line of JSON for each.
"""

import json
import re
import subprocess
import sys
from datetime import date
from pathlib import Path
from statistics import median
from time import perf_counter

from engines import Freshet, Row, connect_duckdb, difference

SQL = Path(__file__).with_suffix("")
TABLES = dict(re.findall(r"(\w+) (\([^;]+);", (SQL / "tables.sql").read_text()))
QUERIES = dict(re.findall(r"-- (q\d+)\n([^;]+);", (SQL / "queries.sql").read_text()))

CHANGES = [
    "DELETE FROM lineitem WHERE l_orderkey % 50 = 1",
    "DELETE FROM orders WHERE o_custkey % 40 = 1",
    "UPDATE lineitem SET l_quantity = l_quantity + 9 WHERE l_orderkey % 30 = 2",
    "UPDATE lineitem SET l_shipmode = 'AIR', l_discount = 0.05 WHERE l_orderkey % 30 = 2",
    "UPDATE supplier SET s_nationkey = (s_nationkey + 1) % 25 WHERE s_suppkey % 2 = 0",
    "UPDATE supplier SET s_comment = 'Customer Complaints' WHERE s_suppkey % 9 = 0",
    "UPDATE part SET p_brand = 'Brand#23', p_container = 'MED BAG' WHERE p_partkey % 20 = 0",
    "UPDATE part SET p_type = 'ECONOMY ANODIZED STEEL' WHERE p_partkey % 20 = 1",
    "UPDATE part SET p_name = 'forest green' WHERE p_partkey % 10 = 3",
    "UPDATE partsupp SET ps_supplycost = 1 WHERE ps_suppkey % 7 = 0",
    "UPDATE customer SET c_mktsegment = 'BUILDING' WHERE c_custkey % 10 = 0",
    "INSERT INTO customer VALUES (0, 'New', 'Here', 3, '13-000', 9999.99, 'BUILDING', NULL)",
]

# What `time` changes for a query: the first of these tables that it reads, and a column of that.
CHANGED = {"lineitem": "l_quantity", "partsupp": "ps_supplycost", "orders": "o_custkey"}
ROUNDS = 5


class Tpch:
    def __init__(self, address: str, files: str, scale: str, threads: str) -> None:
        self.freshet, self.duckdb = Freshet(address), connect_duckdb(int(threads))
        generator = Path(sys.executable).with_name("tpchgen-cli")
        subprocess.run([generator, "csv", "-s", scale, "-o", files], check=True)
        for name, columns in TABLES.items():
            self.load(name, columns, Path(files, f"{name}.csv"))

    def load(self, name: str, columns: str, path: Path) -> None:
        """A table that reads a file cannot be changed, so the rows go through a topic."""
        unkeyed = re.sub(r",\s+PRIMARY KEY \(.*\)\)", ")", columns)
        key = re.findall(r"PRIMARY KEY \((.*?)\)", columns)[0]
        topic = f"KAFKA_TOPIC='{name}', FORMAT='AVRO'"
        self.freshet.execute(
            f"CREATE STREAM file {unkeyed} WITH (FILE='{path.name}');"
            f"CREATE STREAM copy WITH ({topic}) AS SELECT * FROM file PARTITION BY {key}"
        )
        self.freshet.rows("SELECT COUNT(*) FROM copy")
        self.freshet.execute(
            f"DROP STREAM copy; DROP STREAM file; CREATE TABLE {name} {columns} WITH ({topic})"
        )
        self.duckdb.execute(f"CREATE TABLE {name} {columns}")
        self.duckdb.execute(f"INSERT INTO {name} FROM read_csv(?)", [str(path)])

    def compare(self, name: str) -> list[Row]:
        expected: list[Row] = [*self.duckdb.execute(QUERIES[name]).fetchall()]
        problem = difference(
            self.freshet.rows(f"SELECT * FROM {name}"), expected, ordered=False
        )
        assert not problem, f"{name}: {problem}"
        return expected

    def check(self) -> None:
        assert len(QUERIES) == 22
        for name, query in QUERIES.items():
            self.freshet.execute(f"CREATE MATERIALIZED VIEW {name} AS {query}")
        before = {name: self.compare(name) for name in QUERIES}
        for change in CHANGES:
            self.freshet.execute(change)
            self.duckdb.execute(change)
        for name in QUERIES:
            assert before[name] not in ([], [(None,)]), f"{name} has no rows"
            assert self.compare(name) != before[name], f"the changes miss {name}"

    def time(self) -> None:
        for name, query in QUERIES.items():
            start = perf_counter()
            self.freshet.execute(f"CREATE MATERIALIZED VIEW {name} AS {query}")
            self.freshet.rows(f"SELECT * FROM {name} LIMIT 1")
            built = perf_counter() - start
            self.compare(name)
            rounds = [self.round(name, seed) for seed in range(ROUNDS)]
            self.compare(name)
            self.freshet.execute(f"DROP MATERIALIZED VIEW {name}")
            print(json.dumps([name, built, *map(median, zip(*rounds))]), flush=True)

    def round(self, name: str, seed: int) -> tuple[float, float]:
        """The seconds until each engine has the result, once 100 rows are replaced."""
        table = next(table for table in CHANGED if table in QUERIES[name])
        column = CHANGED[table]
        rows = self.duckdb.execute(
            f"SELECT * REPLACE ({column} + 1 AS {column}) FROM {table}"
            f" USING SAMPLE reservoir(100 ROWS) REPEATABLE ({seed})"
        ).fetchall()
        values = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
        # Freshet puts key columns first, so the order is spelled out.
        names = ", ".join(self.duckdb.table(table).columns)
        start = perf_counter()
        self.freshet.execute(f"INSERT INTO {table} ({names}) VALUES {values}")
        self.freshet.rows(f"SELECT * FROM {name}")
        ours = perf_counter() - start
        self.duckdb.execute(f"INSERT OR REPLACE INTO {table} VALUES {values}")
        start = perf_counter()
        self.duckdb.execute(QUERIES[name]).fetchall()
        return ours, perf_counter() - start


def literal(value: object) -> str:
    """TPC-H's text has no quotes."""
    return f"'{value}'" if isinstance(value, str | date) else str(value)


if __name__ == "__main__":
    {"check": Tpch.check, "time": Tpch.time}[sys.argv[2]](
        Tpch(sys.argv[1], *sys.argv[3:])
    )
