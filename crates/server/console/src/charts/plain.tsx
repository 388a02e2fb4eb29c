// The charts that are ordinary elements.

import { grouped, heading, shown } from "../format";
import type { Grid } from "../types";
import { isNumber } from "./choose";

export function Numbers({ grid: { columns, rows } }: { grid: Grid }) {
  return (
    <dl class="numbers">
      {columns.map((column, at) => {
        const cell = rows[0]?.[at] ?? null;
        return (
          <div>
            <dt class={columns.length > 1 ? "" : "unseen"}>{heading(column.name)}</dt>
            <dd>{cell === null ? "–" : isNumber(column) ? grouped(cell) : shown(cell, column)}</dd>
          </div>
        );
      })}
    </dl>
  );
}

/** The first column names each bar, and the first number after it gives the length. */
export function Bars({ grid: { columns, rows } }: { grid: Grid }) {
  const numbers = columns.flatMap((column, at) => (at > 0 && isNumber(column) ? [at] : []));
  const values = rows.map((row) => Number(row[numbers[0] ?? 0]) || 0);
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const share = (value: number) => `${(100 * value) / (high - low || 1)}%`;
  return (
    <table class="bars">
      <thead class={numbers.length > 1 ? "" : "unseen"}>
        <tr>
          <td colSpan={2} />
          {numbers.map((at) => (
            <th class="number">{heading(columns[at]?.name ?? "")}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row, index) => {
          const value = values[index] ?? 0;
          const style = { width: share(Math.abs(value)), left: share(Math.min(value, 0) - low) };
          return (
            <tr>
              <th scope="row">{columns[0] && shown(row[0] ?? null, columns[0])}</th>
              <td class="track">
                <div style={style} />
              </td>
              {numbers.map((at) => (
                <td class="number">{grouped(row[at] ?? "NULL")}</td>
              ))}
            </tr>
          );
        })}
      </tbody>
    </table>
  );
}

export function Table({ grid: { columns, rows } }: { grid: Grid }) {
  return (
    <table class="rows">
      <thead>
        <tr>
          {columns.map((column) => (
            <th class={column.kind} title={column.type}>
              {column.name}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr>
            {columns.map((column, at) => (
              <td class={`${column.kind} ${row[at] === null ? "null" : ""}`}>
                {shown(row[at] ?? null, column)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
