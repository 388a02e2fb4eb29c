// Numbers over time: a line for each numeric column and each combination of labels.

import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { compact, heading, millis, moment } from "../format";
import type { Grid } from "../types";
import { isLabel, isNumber, isTime } from "./choose";

const MOST_LINES = 8;

function lines({ columns, rows }: Grid) {
  const timeAt = columns.findIndex(isTime);
  const numbers = [...columns.entries()].filter(([, column]) => isNumber(column));
  const labels = [...columns.entries()].filter(([, column]) => isLabel(column));
  const points = new Map<string, Map<number, number>>();
  const times = new Set<number>();
  for (const row of rows) {
    const [cell, column] = [row[timeAt], columns[timeAt]];
    const time = cell && column ? millis(cell, column) : Number.NaN;
    if (Number.isNaN(time)) continue;
    times.add(time);
    const label = labels.map(([at]) => row[at] ?? "NULL");
    for (const [at, { name }] of numbers) {
      const line = [...label, ...(numbers.length > 1 || !label.length ? [heading(name)] : [])];
      const [key, value] = [line.join(" · "), Number(row[at] ?? Number.NaN)];
      if (Number.isFinite(value)) points.set(key, (points.get(key) ?? new Map()).set(time, value));
    }
  }
  const xs = [...times].sort((a, b) => a - b);
  const names = [...points.keys()].sort().slice(0, MOST_LINES);
  const ys = names.map((name) => xs.map((x) => points.get(name)?.get(x) ?? null));
  return { names, data: [xs, ...ys] as uPlot.AlignedData, hidden: points.size - names.length };
}

function options(names: string[], within: HTMLElement): uPlot.Options {
  const colour = (name: string) => () => getComputedStyle(within).getPropertyValue(`--${name}`);
  const axis = {
    stroke: colour("muted"),
    font: `12px ${getComputedStyle(within).fontFamily}`,
    ticks: { show: false },
  };
  const line = (label: string, at: number): uPlot.Series => ({
    label,
    stroke: colour(`line-${at}`),
    fill: names.length === 1 ? colour("wash") : undefined,
    width: 2,
    spanGaps: true,
    points: { show: (plot) => plot.data[0].length === 1 },
  });
  const clock: uPlot.Axis.Values = (_, ticks, _axis, _space, step) =>
    ticks.map((tick) =>
      step >= 86_400_000
        ? new Date(tick).toLocaleDateString()
        : new Date(tick).toLocaleTimeString(undefined, {
            timeStyle: step < 60_000 ? "medium" : "short",
          }),
    );
  return {
    width: within.clientWidth,
    height: 0,
    ms: 1,
    cursor: { y: false, drag: { x: false } },
    legend: { markers: { width: 5 }, mount: (_, legend) => within.after(legend) },
    scales: { y: { range: (_, low, high) => uPlot.rangeNum(Math.min(low, 0), high, 0.1, true) } },
    axes: [
      { ...axis, grid: { show: false }, space: 72, size: 28, values: clock },
      {
        ...axis,
        grid: { stroke: colour("rule"), width: 1 },
        size: 44,
        values: (_, ticks) => ticks.map(compact),
      },
    ],
    series: [{ label: "At", value: (_, time) => (time ? moment(time) : "") }, ...names.map(line)],
  };
}

export function Series({ grid }: { grid: Grid }) {
  const area = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const { names, data, hidden } = lines(grid);
  const key = JSON.stringify(names);
  useLayoutEffect(() => {
    const within = area.current as HTMLElement;
    const names: string[] = JSON.parse(key);
    const own = new uPlot(options(names, within), [[], ...names.map(() => [])], within);
    const legend = within.nextElementSibling;
    const resize = () => own.setSize({ width: within.clientWidth, height: within.clientHeight });
    const sizes = new ResizeObserver(resize);
    sizes.observe(within);
    const themes = new MutationObserver(() => own.redraw(false, true));
    themes.observe(document.documentElement, { attributes: true });
    plot.current = own;
    return () => {
      sizes.disconnect();
      themes.disconnect();
      legend?.remove();
      own.destroy();
    };
  }, [key]);
  useEffect(() => plot.current?.setData(data), [data]);
  return (
    <div class="series">
      <div class="plot" ref={area} role="img" aria-label={`${names.join(", ")} over time`} />
      {hidden > 0 && <p class="note">{hidden} more lines are not drawn.</p>}
    </div>
  );
}
