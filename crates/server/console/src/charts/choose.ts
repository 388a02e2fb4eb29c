// Which chart suits a result.

import type { Chart, Column } from "../types";

export const isNumber = (column: Column) => column.kind === "number";
export const isTime = (column: Column) => column.kind === "time" || column.kind === "millis";
export const isLabel = (column: Column) => !isNumber(column) && !isTime(column);

/** Whether there are the columns that a chart needs. */
export function suits(chart: Chart, columns: Column[]) {
  if (chart === "series") return columns.some(isTime) && columns.some(isNumber);
  return chart !== "bars" || (columns.length > 1 && columns.slice(1).some(isNumber));
}

export function chooseChart(columns: Column[], rows: number | null = null): Chart {
  const [numbers, labels] = [columns.filter(isNumber).length, columns.filter(isLabel).length];
  if (numbers === 0 || numbers > 3 || labels > 1) return "table";
  if (columns.some(isTime)) return labels === 0 || numbers === 1 ? "series" : "table";
  if (labels === 1) return columns[0] && isLabel(columns[0]) ? "bars" : "table";
  return rows !== null && rows <= 1 ? "number" : "table";
}
