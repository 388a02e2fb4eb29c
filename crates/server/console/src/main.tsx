import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/charts.css";
import "./styles/pages.css";
import { type FunctionComponent, render } from "preact";
import { useEffect } from "preact/hooks";
import { Relations } from "./pages/catalog";
import { Cluster } from "./pages/cluster";
import { Dashboards } from "./pages/dashboards";
import { Editor } from "./pages/editor";
import { Flow } from "./pages/flow";
import { SetAside } from "./pages/set-aside";
import { Empty, Shown } from "./parts";
import { link, type Page, useRoute } from "./route";
import { connect, type Link } from "./socket";
import type { Catalog } from "./types";

const PAGES: [Page, string, FunctionComponent<{ catalog: Catalog; name?: string }>][] = [
  ["dashboards", "Dashboards", Dashboards],
  ["editor", "Editor", Editor],
  ["catalog", "Catalog", Relations],
  ["flow", "Flow", Flow],
  ["set-aside", "Set aside", SetAside],
  ["cluster", "Cluster", Cluster],
];

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  const system = prefersDark.matches ? "dark" : "light";
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? system;
}

function switchTheme() {
  const isDark = document.documentElement.dataset.theme === "dark";
  localStorage.setItem("theme", isDark ? "light" : "dark");
  applyTheme();
}

function Console({ connected, catalog }: Link) {
  const [page, name] = useRoute();
  const [, title, Content] = PAGES.find(([own]) => own === page) ?? [];
  useEffect(() => {
    document.title = [name, title, "Freshet"].filter(Boolean).join(" · ");
  }, [name, title]);
  return (
    <>
      <header class="top">
        <a class="brand" href={link("dashboards")}>
          <img src="console/icon.svg" alt="" width="26" height="26" />
          Freshet
        </a>
        <nav aria-label="Pages">
          {PAGES.map(([own, label]) => (
            <a href={link(own)} aria-current={own === page && "page"}>
              {label}
            </a>
          ))}
        </nav>
        <div class="actions">
          {catalog?.user && (
            <span class="note">{catalog.user + (catalog.mayChange ? "" : " (read-only)")}</span>
          )}
          <span class={`badge ${connected ? "live" : "paused"}`} role="status">
            {connected ? "Live" : "Reconnecting"}
          </span>
          <button type="button" class="theme" aria-label="Light or dark" onClick={switchTheme} />
        </div>
      </header>
      <main class={connected ? "stack" : "stack stale"}>
        {!connected && catalog && (
          <p class="problem" role="alert">
            The server does not answer, so this is out of date. It catches up by itself.
          </p>
        )}
        {!catalog ? (
          <Shown outcome={null} />
        ) : Content ? (
          <Content catalog={catalog} name={name} />
        ) : (
          <Empty title="There is no such page" />
        )}
      </main>
    </>
  );
}

prefersDark.addEventListener("change", applyTheme);
applyTheme();
connect((state) => render(<Console {...state} />, document.body));
