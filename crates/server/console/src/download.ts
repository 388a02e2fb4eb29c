// Results as files.

import type { Cell, Column, Grid } from "./types";

const NUMBER = /^-?\d+(\.\d+)?([eE][-+]?\d+)?$/;

/** Text that a spreadsheet would run as a formula gets a leading apostrophe. */
function field(cell: Cell, column?: Column) {
  if (cell === null) return "";
  if (column && column.kind !== "text" && NUMBER.test(cell)) return cell;
  // Where the separator is a semicolon or a tab, a cell may start within the field.
  const harmless = cell.replace(/(^|[;\t\r\n])(?=[\s"]*[-=+@＝＋－＠])/g, "$1'");
  return `"${harmless.replaceAll('"', '""')}"`;
}

/** The byte order mark tells a spreadsheet that it is UTF-8. */
function csv({ columns, rows }: Grid) {
  const header = columns.map((column) => field(column.name));
  const lines = [header, ...rows.map((row) => row.map((cell, at) => field(cell, columns[at])))];
  return `\uFEFF${lines.map((line) => `${line.join(",")}\r\n`).join("")}`;
}

/** Numbers keep all their digits. */
function json({ columns, rows }: Grid) {
  const member = ({ name, kind }: Column, cell: Cell) => {
    const isJson = cell !== null && (kind === "json" || (kind !== "text" && NUMBER.test(cell)));
    return `${JSON.stringify(name)}:${isJson ? cell : JSON.stringify(cell)}`;
  };
  const object = (row: Cell[]) => `{${columns.map((own, at) => member(own, row[at] ?? null))}}`;
  return `[\n${rows.map(object).join(",\n")}\n]\n`;
}

export function download(grid: Grid, format: "csv" | "json") {
  const anchor = document.createElement("a");
  anchor.href = URL.createObjectURL(new Blob([{ csv, json }[format](grid)]));
  anchor.download = `result.${format}`;
  anchor.click();
  setTimeout(() => URL.revokeObjectURL(anchor.href), 60_000);
}
