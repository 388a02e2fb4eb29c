"""Drives the server at the given host:port through PyPI's ksqldb, and through a WebSocket."""

import asyncio
import json
import sys
from typing import Any
from urllib.parse import urlencode

from ksqldb import KSQLdbClient  # type: ignore[import-untyped]
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from websockets.typing import Origin


async def check_push(client: Any) -> None:
    rows = client.query_async("SELECT * FROM totals WHERE page = 'p0' EMIT CHANGES;")
    header = await anext(rows)
    assert header["columnTypes"] == ["STRING", "BIGINT"], header
    assert await anext(rows) == ["p0", 1500]
    client.inserts_stream("visits", [{"page": "p0", "ms": 1}])
    assert await anext(rows) == ["p0", 1501]
    assert client.close_query(header["queryId"])
    assert [row async for row in rows] == []
    assert not client.close_query(header["queryId"])


def check_client(address: str) -> None:
    client = KSQLdbClient(f"http://{address}")
    assert any(p["name"] == "auto.offset.reset" for p in client.get_properties())
    created = client.ksql(
        "CREATE STREAM visits (page STRING KEY, ms INT)"
        " WITH (KAFKA_TOPIC='visits', VALUE_FORMAT='JSON');"
        "CREATE TABLE totals AS SELECT page, COUNT(*) AS n FROM visits GROUP BY page;"
    )
    assert [e["commandStatus"]["status"] for e in created] == ["SUCCESS"] * 2, created

    # The acknowledgements exceed an HTTP/2 window, and are read only after the last row.
    visits = [{"page": f"p{n % 2}", "ms": n} for n in range(3000)]
    acks = client.inserts_stream("visits", visits)
    assert acks == [{"status": "ok", "seq": n} for n in range(3000)], acks[-1]
    assert client.query_sync("SELECT * FROM totals;")[1:] == [
        ["p0", 1500],
        ["p1", 1500],
    ]
    asyncio.run(check_push(client))


def over_websocket(
    address: str, sql: str, origin: Origin | None = None
) -> tuple[list[Any], int | None]:
    """All messages, and the code that the socket was closed with."""
    query = urlencode({"request": json.dumps({"ksql": sql})})
    messages = []
    with connect(
        f"ws://{address}/ws/query?{query}", origin=origin, proxy=None
    ) as socket:
        try:
            while True:
                messages.append(json.loads(socket.recv(timeout=30)))
        except ConnectionClosed as closed:
            return messages, closed.rcvd.code if closed.rcvd else None


def check_websocket(address: str) -> None:
    sql = "SELECT ms FROM visits WHERE page = 'p1' EMIT CHANGES LIMIT 2;"
    [fields, *rest], code = over_websocket(address, sql, Origin(f"http://{address}"))
    assert [(f["name"], f["schema"]["type"]) for f in fields] == [("MS", "INTEGER")]
    rows = [{"row": {"columns": [ms]}} for ms in (1, 3)]
    assert (rest, code) == ([*rows, {"error": "done"}], 1000), rest

    [line, _], _ = over_websocket(address, "PRINT visits FROM BEGINNING LIMIT 1;")
    assert line.startswith("rowtime: "), line
    [refusal], code = over_websocket(address, "SELECT * FROM nowhere;")
    assert "NOWHERE" in refusal["error"] and code == 1003, (refusal, code)
    try:
        over_websocket(address, sql, Origin("http://elsewhere.test"))
    except InvalidStatus as refused:
        assert refused.response.status_code == 403
    else:
        raise AssertionError("a page of another origin got in")


if __name__ == "__main__":
    check_client(sys.argv[1])
    check_websocket(sys.argv[1])
