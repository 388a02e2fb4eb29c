"""Compares random queries with DuckDB, as views after each change and as pull queries.

Usage: generated.py ADDRESS FIRST_SEED SEEDS
"""

import sys
from collections import Counter
from random import Random

from engines import Freshet, Refused, connect_duckdb, difference
from grammar import STREAMS, TABLES, TEXTS, Grammar

QUERIES = 25
CHANGES = 12
KEYS = 10


def values(random: Random) -> str:
    numbers = ["NULL", "-1", "0", "1", "1", "2", "2", "3", "4"]
    return ", ".join([*random.choices(numbers, k=2), random.choice([*TEXTS, "NULL"])])


def insert(random: Random, name: str, rows: int) -> str:
    keys = random.sample(range(KEYS), rows)
    return f"INSERT INTO {name} VALUES " + ", ".join(
        f"({key}, {values(random)})" for key in keys
    )


def change(random: Random) -> str:
    table, grammar = random.choice(TABLES), Grammar(random)
    where = f"WHERE {grammar.condition([table])}"
    return random.choice(
        [
            insert(random, table, 4),
            insert(random, random.choice(STREAMS), 3),
            f"UPDATE {table} SET {random.choice('ab')} = {grammar.number([table])} {where}",
            f"DELETE FROM {table} {where}",
        ]
    )


class Trial:
    """One seed's tables, views and history."""

    def __init__(self, address: str, seed: int, tally: Counter[str]) -> None:
        self.freshet, self.duckdb = Freshet(address), connect_duckdb(1)
        self.seed, self.random, self.tally = seed, Random(seed), tally
        self.views: dict[str, str] = {}

    def run(self) -> None:
        for name in TABLES + STREAMS:
            kind, key = ("TABLE", "PRIMARY KEY") if name in TABLES else ("STREAM", "")
            columns = f"{name} (id INT {key}, a INT, b BIGINT, s VARCHAR)"
            topic = f"KAFKA_TOPIC='{name}', VALUE_FORMAT='JSON', PARTITIONS=2"
            self.freshet.execute(f"CREATE {kind} {columns} WITH ({topic})")
            self.duckdb.execute(f"CREATE TABLE {columns}")
        queries = [Grammar(self.random).query(1 + n % 2) for n in range(QUERIES)]
        # Some views begin with empty inputs, and the others with a backlog.
        self.create(queries[: QUERIES // 2])
        self.apply([insert(self.random, name, 6) for name in TABLES + STREAMS])
        self.create(queries[QUERIES // 2 :])
        for _ in range(CHANGES // 2):
            self.apply([change(self.random), change(self.random)])
        for view, query in list(self.views.items()):
            self.check(view, query)
            self.freshet.execute(f"DROP MATERIALIZED VIEW {view}")
        if set_aside := self.freshet.rows("SELECT reason FROM KSQL_PROCESSING_LOG"):
            self.fail("rows were set aside", str(set_aside[0]))
        for name in TABLES + STREAMS:
            kind = "TABLE" if name in TABLES else "STREAM"
            self.freshet.execute(f"DROP {kind} {name} DELETE TOPIC")

    def create(self, queries: list[str]) -> None:
        for query in queries:
            self.tally["queries"] += 1
            view = f"v{self.tally['queries']}"
            try:
                self.freshet.execute(f"CREATE MATERIALIZED VIEW {view} AS {query}")
                self.views[view] = query
            except Refused as error:
                self.fail(f"refused: {error}", query)

    def apply(self, statements: list[str]) -> None:
        self.freshet.execute("; ".join(statements))
        for statement in statements:
            is_upsert = (
                statement.startswith("INSERT") and statement.split()[2] in TABLES
            )
            self.duckdb.execute(
                statement.replace("INSERT", "INSERT OR REPLACE")
                if is_upsert
                else statement
            )
        for view in list(self.views):
            if not self.check(view, f"SELECT * FROM {view}"):
                del self.views[view]
                self.freshet.execute(f"DROP MATERIALIZED VIEW {view}")

    def check(self, view: str, select: str) -> bool:
        expected = self.duckdb.execute(self.views[view]).fetchall()
        self.tally["comparisons"] += 1
        self.tally["with rows"] += bool(expected)
        try:
            problem = difference(self.freshet.rows(select), expected, ordered=False)
        except Refused as error:
            problem = f"refused: {error}"
        if problem:
            form = "pull query" if select == self.views[view] else "view"
            self.fail(f"as a {form}, {problem}", self.views[view])
        return not problem

    def fail(self, problem: str, detail: str) -> None:
        self.tally["failures"] += 1
        print(f"seed {self.seed}: {problem}\n  {detail}", flush=True)


def main(address: str, first_seed: str, seeds: str) -> None:
    tally = Counter[str]()
    for seed in range(int(first_seed), int(first_seed) + int(seeds)):
        Trial(address, seed, tally).run()
    print(dict(tally))
    assert not tally["failures"]
    assert tally["with rows"] > tally["comparisons"] / 2, "most results are empty"


if __name__ == "__main__":
    main(*sys.argv[1:])
