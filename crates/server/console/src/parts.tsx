// What several pages show.

import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";
import { suits } from "./charts/choose";
import { Bars, Numbers, Table } from "./charts/plain";
import { Series } from "./charts/series";
import { count, heading } from "./format";
import { useAction } from "./hooks";
import { go } from "./route";
import { addPanel } from "./sql";
import type { Catalog, Chart, Fault, Grid, Outcome } from "./types";

/** Drawing more of a result that changes would slow the page. */
const MOST_DRAWN = { number: 1, table: 200, bars: 50, series: Number.POSITIVE_INFINITY };
const CHARTS = { number: Numbers, table: Table, bars: Bars, series: Series };

export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Problem({ fault }: { fault?: Pick<Fault, "message"> & Partial<Fault> }) {
  if (!fault) return null;
  return (
    <div class="problem" role="alert">
      <strong>{fault.message}</strong>
      {fault.hint && <p>{fault.hint}</p>}
    </div>
  );
}

type ShownProps = { outcome: Outcome | null; chart?: Chart; nothing?: string };

export function Shown({ outcome, chart = "table", nothing = "No rows yet" }: ShownProps) {
  if (!outcome) return <div class="waiting" role="status" aria-label="Loading" />;
  if ("error" in outcome) return <Problem fault={outcome.error} />;
  if ("message" in outcome) return <p class="said">{outcome.message}</p>;
  if (!suits(chart, outcome.columns)) {
    const needs = chart === "bars" ? "a label, then a number" : "a time and a number";
    return <Problem fault={{ message: `this chart needs columns that give ${needs}` }} />;
  }
  const Drawing = CHARTS[chart];
  const grid = { ...outcome, rows: outcome.rows.slice(0, MOST_DRAWN[chart]) };
  return (
    <>
      {grid.rows.length === 0 ? (
        <p class="nothing">{nothing}</p>
      ) : (
        <div class="drawing">
          <Drawing grid={grid} />
        </div>
      )}
      <Remainder grid={grid} />
      {grid.fault && <p class="note warning">A row is left out: {grid.fault}</p>}
    </>
  );
}

function Remainder({ grid: { rows, total } }: { grid: Grid }) {
  if (total === rows.length) return null;
  const all = total === null ? "many more" : count(total);
  return (
    <p class="note">
      Showing {count(rows.length)} of {all} rows
    </p>
  );
}

export function AddToDashboard(props: { catalog: Catalog; title: string; query: string }) {
  const { dashboards, mayChange } = props.catalog;
  const [chosen, choose] = useState(sessionStorage.getItem("dashboard"));
  const [act, fault] = useAction();
  if (!mayChange) return null;
  const first = dashboards[0] ?? { name: "MAIN", panels: [] };
  const target = dashboards.find((own) => own.name === chosen) ?? first;
  const add = () =>
    act(addPanel(target, props.title, props.query), () => go("dashboards", target.name));
  return (
    <>
      <button type="button" class="primary" onClick={add}>
        Add to dashboard
      </button>
      {dashboards.length > 1 && (
        <select
          aria-label="Dashboard"
          value={target.name}
          onChange={(event) => choose(event.currentTarget.value)}
        >
          {dashboards.map(({ name }) => (
            <option value={name}>{heading(name)}</option>
          ))}
        </select>
      )}
      <Problem fault={fault} />
    </>
  );
}

type AskProps = {
  label: string;
  title: string;
  confirm: string;
  done: (form: FormData) => void;
  children?: ComponentChildren;
};

/** A button that opens a form in a dialog. */
export function Ask({ label, title, confirm, done, children }: AskProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  return (
    <>
      <button type="button" onClick={() => dialog.current?.showModal()}>
        {label}
      </button>
      <dialog ref={dialog} aria-label={title}>
        <form method="dialog" onSubmit={(event) => done(new FormData(event.currentTarget))}>
          <h2>{title}</h2>
          {children}
          <div class="actions">
            <button type="button" onClick={() => dialog.current?.close()}>
              Cancel
            </button>
            <button type="submit" class="primary">
              {confirm}
            </button>
          </div>
        </form>
      </dialog>
    </>
  );
}
