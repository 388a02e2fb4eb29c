"""A Freshet server and DuckDB, side by side."""

import json
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from http.client import HTTPConnection
from math import isclose

import duckdb

Row = Sequence[object]


class Refused(Exception):
    """Freshet answered with an error."""


class Freshet:
    def __init__(self, address: str) -> None:
        self.connection = HTTPConnection(address, timeout=300)

    def execute(self, sql: str) -> None:
        self.post("/ksql", {"ksql": f"{sql};"})

    def rows(self, sql: str) -> list[Row]:
        lines = self.post("/query-stream", {"sql": f"{sql};"}).splitlines()
        rows = [json.loads(line, parse_float=Decimal) for line in lines[1:]]
        if rows and isinstance(rows[-1], dict):
            raise Refused(rows[-1]["message"])
        return rows

    def post(self, path: str, request: dict[str, str]) -> bytes:
        self.connection.request("POST", path, json.dumps(request))
        response = self.connection.getresponse()
        body = response.read()
        if response.status != 200:
            raise Refused(json.loads(body)["message"])
        return body


def connect_duckdb(threads: int) -> duckdb.DuckDBPyConnection:
    """Set to Freshet's choices where the standard leaves one."""
    connection = duckdb.connect(config={"threads": threads})
    connection.execute("SET integer_division = true")
    connection.execute("SET default_null_order = 'nulls_last_on_asc_first_on_desc'")
    connection.execute("SET enable_progress_bar = false")
    return connection


def difference(got: Sequence[Row], expected: Sequence[Row], ordered: bool) -> str:
    """Empty if the rows are the same."""
    if not ordered:
        got, expected = sorted(got, key=sort_key), sorted(expected, key=sort_key)
    for index in range(max(len(got), len(expected))):
        ours, theirs = (
            rows[index] if index < len(rows) else [] for rows in (got, expected)
        )
        if len(ours) != len(theirs) or not all(map(same, ours, theirs)):
            return (
                f"row {index} is {ours} of {len(got)} rows, "
                f"and in DuckDB {theirs} of {len(expected)}"
            )
    return ""


def sort_key(row: Row) -> list[tuple[float, str]]:
    return [
        (float(value), "")
        if isinstance(value, int | float | Decimal)
        else (0, f"{value}")
        for value in row
    ]


def same(ours: object, theirs: object) -> bool:
    # DuckDB divides and averages decimals as doubles. All else is exact.
    if isinstance(theirs, float) and isinstance(ours, int | Decimal):
        return isclose(ours, theirs, rel_tol=1e-9, abs_tol=1e-6)
    return ours == (theirs.isoformat() if isinstance(theirs, date) else theirs)
