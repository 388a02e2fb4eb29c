import { useEffect } from "preact/hooks";
import { chooseChart } from "../charts/choose";
import { heading } from "../format";
import { useAction, useWatch } from "../hooks";
import { Ask, Empty, Problem, Shown } from "../parts";
import { go, link } from "../route";
import * as sql from "../sql";
import type { Catalog, Dashboard, Panel, Result } from "../types";
import { openInEditor } from "./editor";

export function Dashboards({ catalog, name }: { catalog: Catalog; name?: string }) {
  const { dashboards, mayChange } = catalog;
  const [act, fault] = useAction();
  const named = (name?: string | null) => dashboards.find((own) => own.name === name);
  const last = named(sessionStorage.getItem("dashboard")) ?? dashboards[0];
  const current = name ? (named(name) ?? named(name.toUpperCase())) : last;
  useEffect(() => {
    if (!current) return;
    sessionStorage.setItem("dashboard", current.name);
    // The address is the dashboard's link.
    if (!name) location.replace(link("dashboards", current.name));
  }, [current, name]);
  const create = (form: FormData) => {
    const name = String(form.get("name")).trim();
    act(`CREATE DASHBOARD ${sql.name(name)}`, () => go("dashboards", name));
  };
  return (
    <>
      <div class="bar">
        <h1 class="unseen">Dashboards</h1>
        <nav class="tabs" aria-label="Dashboards">
          {dashboards.map((own) => (
            <a href={link("dashboards", own.name)} aria-current={own === current && "page"}>
              {heading(own.name)}
            </a>
          ))}
        </nav>
        <div class="actions">
          {mayChange && current && (
            <>
              <button type="button" onClick={() => openInEditor(sql.definition(current))}>
                Edit
              </button>
              <Ask
                label="Delete"
                title={`Delete ${heading(current.name)}?`}
                confirm="Delete dashboard"
                done={() => act(`DROP DASHBOARD ${sql.name(current.name)}`, () => go("dashboards"))}
              >
                <p>The views that it shows stay as they are.</p>
              </Ask>
            </>
          )}
          {mayChange && (
            <Ask label="New" title="New dashboard" confirm="Create" done={create}>
              <label>
                Name <input name="name" required pattern=".*\S.*" autocomplete="off" />
              </label>
            </Ask>
          )}
        </div>
      </div>
      <Problem fault={fault} />
      {current?.panels.length ? (
        <Panels dashboard={current} act={mayChange ? act : undefined} />
      ) : (
        <Empty title={vacancy(current, name)}>
          <p>
            A panel is a query whose result stays up to date. Pick a view in the{" "}
            <a href={link("catalog")}>catalog</a>, or declare panels in the{" "}
            <a href={link("editor")}>editor</a>:
          </p>
          <pre>{"CREATE DASHBOARD shop AS\n  PANEL 'Orders' (SELECT COUNT(*) FROM orders);"}</pre>
        </Empty>
      )}
    </>
  );
}

function vacancy(current?: Dashboard, name?: string) {
  if (current) return "This dashboard has no panels";
  return name ? `There is no dashboard ${name}` : "No dashboards yet";
}

function chartOf(panel: Panel, result: Result | null) {
  if (panel.chart) return panel.chart;
  return result && "columns" in result ? chooseChart(result.columns, result.total) : "table";
}

function Panels({ dashboard, act }: { dashboard: Dashboard; act?: (sql: string) => void }) {
  const results = useWatch(dashboard.panels.map((panel) => panel.query));
  const remove = ({ title }: Panel) =>
    act?.(`ALTER DASHBOARD ${sql.name(dashboard.name)} DROP PANEL ${sql.string(title)}`);
  return (
    <div class="panels">
      {dashboard.panels.map((panel, at) => {
        const result = results[at] ?? null;
        const chart = chartOf(panel, result);
        return (
          <section key={panel.title} class={`card panel as-${chart}`} aria-label={panel.title}>
            <header>
              <h2 title={panel.query}>{panel.title}</h2>
              {act && (
                <Ask
                  label="Remove"
                  title={`Remove ${panel.title}?`}
                  confirm="Remove panel"
                  done={() => remove(panel)}
                >
                  <pre>{panel.query}</pre>
                </Ask>
              )}
            </header>
            <Shown outcome={result} chart={chart} />
          </section>
        );
      })}
    </div>
  );
}
