// Drives the server on the given port through npm's ksqldb-client.

const assert = require("node:assert/strict");
const Client = require("ksqldb-client");

async function main(port) {
  const client = new Client({ host: "http://127.0.0.1", port });
  await client.connect();
  const execute = async (sql) => assert.equal((await client.executeStatement(sql)).status, 200);
  await execute("CREATE STREAM visits (page STRING KEY, ms INT) WITH (KAFKA_TOPIC='visits', VALUE_FORMAT='JSON');");
  await execute("CREATE TABLE totals AS SELECT page, SUM(ms) AS ms FROM visits GROUP BY page;");

  assert.ok((await client.listStreams()).some((stream) => stream.name === "VISITS"));
  assert.deepEqual((await client.listTables()).map((table) => table.name), ["TOTALS"]);
  assert.ok((await client.listTopics()).some((topic) => topic.name === "visits"));
  assert.deepEqual((await client.listQueries()).map((query) => query.sinks), [["TOTALS"]]);
  const described = await client.describeSource("visits");
  assert.deepEqual(described.fields.map((field) => field.name), ["PAGE", "MS"]);

  for (const ms of [5, 7]) {
    assert.equal((await client.insertInto("visits", { page: "home", ms })).error, undefined);
  }
  assert.equal((await client.insertInto("visits", { page: "home", ms: "soon" })).error.error_code, 40000);
  const pulled = await client.query("SELECT * FROM totals WHERE page = 'home';");
  assert.deepEqual(pulled.data.rows, [{ PAGE: "home", MS: 12 }]);
  assert.equal((await client.query("SELECT * FROM nowhere;")).error.error_code, 40001);

  const pushed = [];
  const ended = await client.streamQuery("SELECT ms FROM visits EMIT CHANGES;", ({ metadata, rows }) => {
    pushed.push(...(rows ?? []).map((row) => row.MS));
    if (pushed.length === 2) client.insertInto("visits", { page: "home", ms: 9 });
    if (pushed.length === 3) client.terminatePushQuery(metadata.queryId);
  });
  assert.deepEqual([ended.status, pushed], [200, [5, 7, 9]]);
  await client.disconnect();
}

main(process.argv[2]).catch((error) => {
  console.error(error);
  process.exit(1);
});
