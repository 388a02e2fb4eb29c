// The console in a real browser, against real servers.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, type TestContext, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { type BrowserContextOptions, chromium, type Locator, type Page } from "playwright-core";
import { Server } from "./server";

const PATIENCE = 30_000;
const MARKUP = `<img src=x onerror="document.title='run'"><b>bold</b>`;
const EMPTY_SHOP = `
  CREATE TABLE stock (item STRING PRIMARY KEY, units INT)
    WITH (KAFKA_TOPIC='stock', VALUE_FORMAT='JSON', PARTITIONS=1);
  CREATE MATERIALIZED VIEW held AS SELECT item, units FROM stock;
  CREATE DASHBOARD shop AS
    PANEL 'Stock' TABLE (SELECT * FROM stock),
    PANEL 'Most' (SELECT item FROM stock GROUP BY item ORDER BY SUM(units) DESC LIMIT 5),
    PANEL 'Units' (SELECT SUM(units) FROM stock);`;
const SHOP = `${EMPTY_SHOP} INSERT INTO stock VALUES ('tea', 5);`;

const browser = await chromium.launch({ executablePath: process.env.FRESHET_TEST_BROWSER });
after(() => browser.close());

async function serve(t: TestContext, script: string, prepare?: (server: Server) => void) {
  const server = new Server();
  t.after(() => server.remove());
  server.write("script.sql", script);
  prepare?.(server);
  await server.start("server", "--script", "script.sql", "--workers", "2");
  return server;
}

/** The test fails if the page throws, breaks its policy or asks another server for anything. */
async function open(t: TestContext, server: Server, path = "", options?: BrowserContextOptions) {
  const context = await browser.newContext({ locale: "en-US", ...options });
  context.setDefaultTimeout(PATIENCE);
  const page = await context.newPage();
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (line) => /Policy|Trusted/.test(line.text()) && faults.push(line.text()));
  page.on("request", (request) => request.url().includes(server.url) || faults.push(request.url()));
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(`${server.url}#/${path}`);
  return page;
}

async function shows(elements: Locator, expected: string[]) {
  const deadline = Date.now() + PATIENCE;
  const matches = async () => isDeepStrictEqual(await elements.allTextContents(), expected);
  while (Date.now() < deadline && !(await matches())) await sleep(30);
  assert.deepEqual(await elements.allTextContents(), expected);
}

const region = (page: Page, name: string) => page.getByRole("region", { name, exact: true });
const cells = (page: Page, name: string) => region(page, name).first().locator("tbody td");
const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });
const visit = (page: Page, name: string) => page.getByRole("link", { name }).first().click();

async function run(page: Page, sql: string) {
  await page.getByRole("textbox", { name: "SQL" }).press("Control+a");
  await page.keyboard.press("Backspace");
  await page.keyboard.insertText(sql);
  await page.keyboard.press("Control+Enter");
}

test("panels follow inserts, deletions and a restart", async (t) => {
  const server = await serve(t, EMPTY_SHOP);
  const page = await open(t, server);
  const units = region(page, "Units").locator("dd");
  await region(page, "Stock").getByText("No rows yet").waitFor();
  await server.execute("INSERT INTO stock VALUES ('tea', 5);");
  await shows(cells(page, "Stock"), ["tea", "5"]);
  await server.execute("INSERT INTO stock VALUES ('mug', 2);");
  await shows(cells(page, "Stock"), ["mug", "2", "tea", "5"]);
  await shows(cells(page, "Most"), ["tea", "mug"]);
  await server.execute("DELETE FROM stock WHERE item = 'tea';");
  await shows(cells(page, "Stock"), ["mug", "2"]);
  await shows(units, ["2"]);

  await server.execute("ALTER DASHBOARD shop ADD PANEL 'Items' (SELECT COUNT(*) FROM held);");
  await server.stop();
  await page.getByText("The server does not answer").waitFor();
  await server.start("server", "--script", "script.sql");
  await server.execute("INSERT INTO stock VALUES ('pot', 1000);");
  await shows(cells(page, "Stock"), ["mug", "2", "pot", "1000"]);
  await shows(units, ["1,002"]);
  await shows(region(page, "Items").locator("dd"), ["2"]);
  await shows(page.getByRole("alert"), []);
});

test("a view becomes a panel in one click, which outlives the view", async (t) => {
  const server = await serve(t, SHOP);
  const page = await open(t, server, "catalog/HELD");
  await shows(cells(page, "Sample"), ["tea", "5"]);
  await page.locator("[aria-label^=Query] pre").getByText(/STOCK/).waitFor();
  await button(page, "Pause").click();
  await button(page, "Resume").waitFor();
  await visit(page, "Flow");
  await shows(page.locator(".node header > *"), ["STOCK", "table", "HELD", "paused"]);
  await visit(page, "HELD");
  await button(page, "Resume").click();
  await button(page, "Add to dashboard").click();
  const bars = region(page, "Held").locator(".bars tbody th");
  await server.execute("INSERT INTO stock VALUES ('mug', 9);");
  await shows(bars, ["mug", "tea"]);

  await server.execute("DROP MATERIALIZED VIEW held;");
  await region(page, "Held").getByText("there is no stream, table or view").waitFor();
  await server.execute("CREATE MATERIALIZED VIEW held AS SELECT * FROM stock WHERE units < 9;");
  await shows(bars, ["tea"]);
});

test("dashboards are made, edited and deleted by keyboard", async (t) => {
  const page = await open(t, await serve(t, SHOP));
  const press = (name: string) => button(page, name).first().press("Enter");
  const [tabs, titles] = [page.locator(".tabs a"), page.locator(".panel > header > h2")];
  await press("Remove");
  await press("Remove panel");
  await shows(titles, ["Most", "Units"]);
  await press("Edit");
  await page.getByRole("textbox", { name: "SQL" }).press("Control+End");
  await page.keyboard.press("Backspace");
  await page.keyboard.insertText(", PANEL 'One' (SELECT 1);");
  await press("Run");
  await page.getByText("Created the dashboard SHOP").waitFor();
  await visit(page, "Dashboards");
  await shows(page.locator(".panel dd"), ["5", "1"]);

  await press("New");
  await page.keyboard.type("Tea `n' cake/2\n");
  await page.getByText("This dashboard has no panels").waitFor();
  await shows(tabs, ["Shop", "Tea `n' cake/2"]);
  await press("Delete");
  await press("Delete dashboard");
  await shows(titles, ["Most", "Units", "One"]);
});

test("the editor completes, places errors and follows push queries", async (t) => {
  const server = await serve(t, SHOP);
  const page = await open(t, server, "editor");
  await page.getByRole("textbox", { name: "SQL" }).pressSequentially("SELECT * FROM stoc");
  await page.getByRole("option", { name: "stock" }).waitFor();
  await run(page, "SELECT '🌊é', untis FROM stock;");
  await shows(page.locator(".cm-lintRange-error"), ["untis"]);
  await page.getByRole("alert").getByText('Did you mean "UNITS"?').waitFor();

  await run(page, "SELECT * FROM stock EMIT CHANGES;");
  await shows(cells(page, "Result"), ["tea", "5"]);
  await server.execute("INSERT INTO stock VALUES ('tea', 6);");
  await shows(cells(page, "Result"), ["tea", "6"]);

  await run(
    page,
    `CREATE STREAM notes (n INT) WITH (KAFKA_TOPIC='notes', VALUE_FORMAT='JSON', PARTITIONS=1);
     SELECT n FROM notes EMIT CHANGES;`,
  );
  await page.getByText("Waiting for rows").waitFor();
  await server.execute("INSERT INTO notes VALUES (1), (2);");
  await shows(cells(page, "Result"), ["2", "1"]);
});

test("markup stays text, and a download runs no formula", async (t) => {
  const quoted = `'${MARKUP.replaceAll("'", "''")}'`;
  const server = await serve(
    t,
    `CREATE STREAM t (\`${MARKUP}\` STRING, n INT)
       WITH (KAFKA_TOPIC='t', VALUE_FORMAT='JSON', PARTITIONS=1);
     CREATE STREAM failing AS SELECT *, 1 / n AS inverse FROM t;
     CREATE MATERIALIZED VIEW v AS SELECT \`${MARKUP}\`, COUNT(*) AS n FROM t GROUP BY \`${MARKUP}\`;
     INSERT INTO t VALUES (${quoted}, 0);
     CREATE DASHBOARD \`${MARKUP}\` AS
       PANEL ${quoted} TABLE (SELECT * FROM v),
       PANEL 'Bars' (SELECT * FROM v),
       PANEL 'Lines' (SELECT DATE '2024-01-01' AS d, * FROM v);`,
  );
  const page = await open(t, server);
  const isText = () => shows(page.locator("main img, main b"), []);
  await shows(region(page, MARKUP).locator("th, td"), [MARKUP, "N", MARKUP, "1"]);
  await shows(region(page, "Bars").locator("tbody th"), [MARKUP]);
  await shows(region(page, "Lines").locator(".u-label"), ["At", MARKUP]);
  await shows(page.locator(".tabs a"), [MARKUP]);
  await isText();
  await visit(page, "Catalog");
  await shows(cells(page, "Sample"), [MARKUP, "0"]);
  await isText();
  await visit(page, "Set aside");
  await shows(page.locator(".causes strong"), ["0", "0", "1", "0"]);
  await page.locator(".records pre").getByText("<b>bold</b>").waitFor();
  await isText();

  await visit(page, "Editor");
  await run(
    page,
    `SELECT '=1+1' AS \`@a\`, '+1' AS b, ' -1' AS c, 'x;=2,"y"' AS d, -1.50 AS e,
       9007199254740993 AS f, ARRAY[1] AS g, CAST(NULL AS INT) AS h;`,
  );
  const downloaded = async (format: string) => {
    const [file] = await Promise.all([page.waitForEvent("download"), button(page, format).click()]);
    return readFileSync(await file.path(), "utf8");
  };
  assert.equal(
    await downloaded("CSV"),
    `\uFEFF"'@a","B","C","D","E","F","G","H"\r\n` +
      `"'=1+1","'+1","' -1","x;'=2,""y""",-1.50,9007199254740993,"[1]",\r\n`,
  );
  assert.equal(
    await downloaded("JSON"),
    `[\n{"@a":"=1+1","B":"+1","C":" -1","D":"x;=2,\\"y\\"","E":-1.50,"F":9007199254740993,"G":[1],"H":null}\n]\n`,
  );
});

test("a read-only user opens a dashboard's link and changes nothing", async (t) => {
  const httpCredentials = { username: "wall", password: "a long password" };
  const server = await serve(t, SHOP, (own) => own.addUser("wall", httpCredentials.password));
  for (const path of ["", "console/main.js", "console/socket"]) {
    const response = await fetch(server.url + path, { headers: { accept: "text/html" } });
    assert.equal(response.status, 401);
  }
  const page = await open(t, server, "dashboards/SHOP", { httpCredentials });
  await shows(cells(page, "Stock"), ["tea", "5"]);
  await shows(page.locator("main button"), []);
  await visit(page, "Editor");
  await run(page, "DROP DASHBOARD shop;");
  await page.getByRole("alert").getByText("a read-only user cannot change anything").waitFor();
  await visit(page, "Cluster");
  await shows(page.locator("tbody td:nth-child(3)"), ["leader"]);
  await visit(page, "Dashboards");
  await shows(cells(page, "Stock"), ["tea", "5"]);
});

test("of a large view the page gets a bounded part", async (t) => {
  const rows = Array.from({ length: 50_000 }, (_, id) => id);
  const server = await serve(
    t,
    `CREATE TABLE big (id INT PRIMARY KEY) WITH (FILE='big.csv', VALUE_FORMAT='CSV');
     CREATE DASHBOARD d AS PANEL 'Big' (SELECT * FROM big ORDER BY id DESC);`,
    (own) => own.write("big.csv", `id\n${rows.join("\n")}\n`),
  );
  const page = await open(t, server, "flow");
  let bytes = 0;
  page.on("websocket", (socket) =>
    socket.on("framereceived", ({ payload }) => {
      bytes += payload.length;
    }),
  );
  await page.reload();
  await visit(page, "Dashboards");
  await page.getByText("Showing 200 of 50,000 rows").waitFor();
  await shows(cells(page, "Big").first(), ["49999"]);
  const once = bytes;
  await sleep(600);
  assert.equal(bytes, once, "nothing is sent while nothing changes");
  assert.ok(once > 0 && once < 100_000, `${once} bytes`);
});

test("the demo's sales move, its panels agree, and it fits a phone", async (t) => {
  const server = new Server();
  t.after(() => server.remove());
  await server.start("demo");
  const api = await fetch(server.url, { redirect: "manual" });
  assert.equal(api.headers.get("location"), "/info");

  const page = await open(t, server, "", { viewport: { width: 375, height: 700 } });
  await region(page, "Revenue by region").locator("td.number").first().waitFor();
  const totals = new Set<number>();
  for (const deadline = Date.now() + PATIENCE; totals.size < 5; await sleep(50)) {
    assert.ok(Date.now() < deadline, "the revenue stands still");
    const both = page.locator('[aria-label=Revenue] dd, [aria-label$="by region"] td.number');
    const [total = 0, ...regions] = (await both.allTextContents()).map((text) =>
      Number(text.replace(/\D/g, "")),
    );
    assert.equal(
      total,
      regions.reduce((a, b) => a + b),
    );
    totals.add(total);
  }
  await shows(page.locator(".plot canvas"), ["", ""]);
  for (const name of ["Dashboards", "Editor", "Catalog", "Flow", "Set aside"]) {
    await page.getByRole("navigation", { name: "Pages" }).getByText(name).press("Enter");
    await page.waitForFunction((title) => document.title.includes(title), name);
    await shows(page.locator(".waiting"), []);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375, name);
  }
  await page.locator(".records .badge").getByText("undecodable").first().waitFor();
  await page.locator(".records .badge").getByText("late").first().waitFor();
});
