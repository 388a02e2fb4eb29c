import { useState } from "preact/hooks";
import { heading } from "../format";
import { useAction, useOutcome, useStatus } from "../hooks";
import { AddToDashboard, Empty, Problem, Shown } from "../parts";
import { link } from "../route";
import * as sql from "../sql";
import type { Catalog, Query, Relation } from "../types";
import { openInEditor } from "./editor";
import { readings } from "./flow";

export function Relations({ catalog, name }: { catalog: Catalog; name?: string }) {
  const [filter, setFilter] = useState("");
  const { relations } = catalog;
  // The first is the processing log, which every catalog has.
  const current = name
    ? relations.find((own) => own.name === name)
    : (relations[1] ?? relations[0]);
  const listed = relations.filter((own) => own.name.toUpperCase().includes(filter.toUpperCase()));
  return (
    <div class="split">
      <nav class="card index" aria-label="Streams, tables and views">
        <input
          type="search"
          aria-label="Filter"
          placeholder="Filter"
          onInput={(event) => setFilter(event.currentTarget.value)}
        />
        {listed.map((own) => (
          <a href={link("catalog", own.name)} aria-current={own === current && "page"}>
            <span>{own.name}</span>
            <span class={`badge ${own.kind}`}>{own.kind}</span>
          </a>
        ))}
      </nav>
      {current ? (
        <Details key={current.name} catalog={catalog} relation={current} />
      ) : (
        <Empty title={`There is no stream, table or view ${name}`} />
      )}
    </div>
  );
}

function Details({ catalog, relation }: { catalog: Catalog; relation: Relation }) {
  const all = `SELECT * FROM ${sql.name(relation.name)}`;
  const sample = useOutcome(`${all} LIMIT 10`);
  const writers = catalog.queries.filter((query) => query.target === relation.name);
  return (
    <div class="stack">
      <div class="bar">
        <h1>{relation.name}</h1>
        <span class="note">{relation.storage}</span>
        <div class="actions">
          <button type="button" onClick={() => openInEditor(`${all} EMIT CHANGES;`)}>
            Query
          </button>
          <AddToDashboard
            catalog={catalog}
            title={heading(relation.name)}
            query={sql.panelQuery(relation)}
          />
        </div>
      </div>
      <section class="card" aria-label="Columns">
        <h2>Columns</h2>
        <dl class="facts">
          {relation.columns.map((column, at) => (
            <div>
              <dt>
                {column.name} {relation.key.includes(at) && <span class="badge">key</span>}
              </dt>
              <dd>{column.type}</dd>
            </div>
          ))}
        </dl>
      </section>
      <section class="card" aria-label="Sample">
        <h2>Sample</h2>
        <Shown outcome={sample} />
      </section>
      {writers.length > 0 && <Writers queries={writers} mayChange={catalog.mayChange} />}
      <section class="card" aria-label="Definition">
        <h2>Definition</h2>
        <pre>{relation.statement}</pre>
      </section>
    </div>
  );
}

function Writers({ queries, mayChange }: { queries: Query[]; mayChange: boolean }) {
  const status = useStatus();
  const [act, fault] = useAction();
  return (
    <>
      <Problem fault={fault} />
      {queries.map(({ id, paused }) => {
        const gauges = status.queries.get(id);
        const toggle = () => act(`${paused ? "RESUME" : "PAUSE"} ${sql.name(id)}`);
        return (
          <section key={id} class="card" aria-label={`Query ${id}`}>
            <header>
              <h2>Query {id}</h2>
              {paused && <span class="badge paused">Paused</span>}
              {mayChange && (
                <div class="actions">
                  <button type="button" onClick={toggle}>
                    {paused ? "Resume" : "Pause"}
                  </button>
                </div>
              )}
            </header>
            {gauges?.failure && <Problem fault={{ message: gauges.failure }} />}
            <dl class="facts gauges">
              {readings(gauges ? [gauges] : []).map(([label, value]) => (
                <div>
                  <dt>{label}</dt>
                  <dd>{value}</dd>
                </div>
              ))}
            </dl>
            <Plan id={id} />
          </section>
        );
      })}
    </>
  );
}

function Plan({ id }: { id: string }) {
  const plan = useOutcome(`EXPLAIN ${sql.name(id)}`);
  if (!plan || !("rows" in plan)) return <Shown outcome={plan} />;
  return <pre>{plan.rows.map(([line]) => line).join("\n")}</pre>;
}
