"""Runs one query in DuckDB twice, and reports the time of the second run.

Usage: driver.py THREADS VIEWS QUERY OUTPUT FORMAT
"""

import sys
import time

import duckdb

AS_IN_FRESHET = """
SET integer_division = true;
CREATE MACRO format_timestamp(t, pattern) AS
  strftime(t, MAP {'yyyy-MM-dd': '%Y-%m-%d', 'HH:mm': '%H:%M'}[pattern]);
"""
TIMESTAMPS = "TIMESTAMPFORMAT '%Y-%m-%dT%H:%M:%S.%g'"


def main(threads: str, views: str, query: str, output: str, file_format: str) -> None:
    connection = duckdb.connect(config={"threads": threads})
    connection.execute("SET enable_progress_bar = false")
    connection.execute(AS_IN_FRESHET)
    connection.execute(views)
    # Freshet puts names in upper case, and results are compared byte for byte.
    names = ", ".join(name.upper() for name in connection.sql(query).columns)
    options = f"FORMAT {file_format}, {TIMESTAMPS}"
    copy = f"COPY (FROM ({query}) AS result({names})) TO ? ({options})"
    connection.execute(copy, [output])

    print("start", flush=True)
    wall, cpu = time.perf_counter(), time.process_time()
    connection.execute(copy, [output])
    print("stop", time.perf_counter() - wall, time.process_time() - cpu, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
