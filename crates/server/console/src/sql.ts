// Statements that the page writes. Names and titles are always quoted.

import { chooseChart, isNumber, isTime } from "./charts/choose";
import type { Chart, Dashboard, Panel, Relation } from "./types";

const quoted = (quote: string, text: string) =>
  quote + text.replaceAll(quote, quote + quote).replaceAll("${", () => "$${") + quote;

export const name = (text: string) => quoted("`", text);
export const string = (text: string) => quoted("'", text);

const CHARTS: Record<Chart, string> = {
  number: "NUMBER ",
  table: "TABLE ",
  bars: "BAR CHART ",
  series: "TIME SERIES ",
};

function panel({ title, chart, query }: Panel) {
  return `PANEL ${string(title)} ${chart ? CHARTS[chart] : ""}(${query})`;
}

export function definition(dashboard: Dashboard) {
  const panels = dashboard.panels.map((one) => `\n  ${panel(one)}`).join(",");
  return `CREATE OR REPLACE DASHBOARD ${name(dashboard.name)}${panels && ` AS${panels}`};`;
}

/** A title that is taken gets a number. */
export function addPanel(dashboard: Dashboard, wanted: string, query: string) {
  let title = wanted;
  for (let n = 2; dashboard.panels.some((other) => other.title === title); n++) {
    title = `${wanted} ${n}`;
  }
  // The query may end in a comment.
  const added = panel({ title, chart: null, query: `${query.replace(/;$/, "")}\n` });
  const target = name(dashboard.name);
  return `CREATE DASHBOARD IF NOT EXISTS ${target}; ALTER DASHBOARD ${target} ADD ${added};`;
}

/** The rows that suit the relation's chart: the latest, or the greatest. */
export function panelQuery({ name: relation, kind, columns }: Relation) {
  const all = `SELECT * FROM ${name(relation)}`;
  if (kind === "stream") return `${all} ORDER BY ROWTIME DESC LIMIT 20`;
  const chart = chooseChart(columns);
  const by = chart === "table" ? undefined : columns.find(chart === "bars" ? isNumber : isTime);
  if (!by) return all;
  return `${all} ORDER BY ${name(by.name)} DESC NULLS LAST LIMIT ${chart === "bars" ? 20 : 500}`;
}
