// Values as people read them.

import type { Cell, Column } from "./types";

const compactly = new Intl.NumberFormat(undefined, {
  notation: "compact",
  maximumSignificantDigits: 3,
});

export const compact = (value: number) => compactly.format(value);

export const count = (value: number) => value.toLocaleString();

/** Groups a number's digits, and keeps its decimal places, up to four. */
export function grouped(text: string) {
  const fraction = /^-?\d+(?:\.(\d+))?$/.exec(text);
  if (!fraction) return text;
  const places = fraction[1]?.length ?? 0;
  const digits =
    places > 4 && Math.abs(Number(text)) < 1
      ? { maximumSignificantDigits: 4 }
      : { minimumFractionDigits: Math.min(places, 4), maximumFractionDigits: 4 };
  return new Intl.NumberFormat(undefined, digits).format(text as Intl.StringNumericLiteral);
}

export function bytes(value: number) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(value, 1)) / 3));
  return `${compact(value / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** Milliseconds since 1970. Timestamps are in UTC, whether or not they say so. */
export function millis(cell: string, { kind }: Column) {
  if (kind !== "time") return Number(cell);
  return Date.parse(cell.includes("T") && !cell.endsWith("Z") ? `${cell}Z` : cell);
}

/** In the browser's time zone, without the date if that is today. */
export function moment(time: number) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? date.toLocaleTimeString() : date.toLocaleString();
}

export function watermark(time: number | null) {
  if (time === null) return "–";
  return time > 9e18 ? "complete" : moment(time);
}

export function shown(cell: Cell, column: Column) {
  if (cell === null) return "NULL";
  return column.kind === "millis" ? moment(Number(cell)) : cell;
}

/** `BY_REGION` as "By region". A name in mixed case was chosen so, and stays. */
export function heading(name: string) {
  if (name !== name.toUpperCase()) return name;
  return name.slice(0, 1) + name.slice(1).toLowerCase().replaceAll("_", " ");
}
