import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Code } from "../code";
import { download } from "../download";
import { count } from "../format";
import { useOutcome } from "../hooks";
import { AddToDashboard, Shown } from "../parts";
import { go } from "../route";
import { run } from "../socket";
import type { Catalog, Progress } from "../types";

/** The draft lasts as long as the tab, since it may hold secrets. */
const keep = (text: string) => sessionStorage.setItem("draft", text);
const draft = () => sessionStorage.getItem("draft") ?? "";

/** Of a long script's outcomes. */
const MOST_SHOWN = 50;

/** What was being written stays above it, as a comment. */
export function openInEditor(sql: string) {
  const old = draft().trim();
  keep(old && old !== sql ? `${old.replace(/^(?!--)/gm, "-- ")}\n\n${sql}` : sql);
  go("editor");
}

export function Editor({ catalog }: { catalog: Catalog }) {
  const host = useRef<HTMLDivElement>(null);
  const code = useRef<Code>(null);
  const cancel = useRef(() => {});
  const [outcomes, setOutcomes] = useState<Progress[]>([]);
  const [running, setRunning] = useState(false);
  const functions = useOutcome("SHOW FUNCTIONS");

  const start = () => {
    if (!code.current) return;
    const { sql, from } = code.current.script();
    cancel.current();
    setOutcomes([]);
    setRunning(true);
    const hear = (progress: Progress) => {
      if ("error" in progress.outcome) {
        const { error } = progress.outcome;
        const line = code.current?.mark(error, from);
        if (line) error.message = `Line ${line}: ${error.message}`;
      }
      const others = (old: Progress[]) => old.filter((own) => own.index !== progress.index);
      setOutcomes((old) => [progress, ...others(old)].slice(0, MOST_SHOWN));
    };
    cancel.current = run(sql, hear, () => setRunning(false));
  };
  const stop = () => {
    cancel.current();
    setRunning(false);
  };

  useLayoutEffect(() => {
    code.current = new Code(host.current as HTMLElement, draft(), keep, start);
    return () => {
      cancel.current();
      code.current?.close();
    };
  }, []);
  useEffect(() => {
    const rows = functions && "rows" in functions ? functions.rows : [];
    code.current?.complete(
      catalog.relations,
      rows.flatMap(([name]) => name ?? []),
    );
  }, [catalog, functions]);

  return (
    <>
      <div class="bar">
        <h1>Editor</h1>
        <div class="actions">
          <span class="note">Ctrl+Enter runs the selection, or everything</span>
          <button type="button" onClick={stop} disabled={!running}>
            Stop
          </button>
          <button type="button" class="primary" onClick={start}>
            Run
          </button>
        </div>
      </div>
      <div class="card code" ref={host} />
      {running && !outcomes[0]?.live && <Shown outcome={null} />}
      {outcomes.map((progress) => (
        <Answer key={progress.index} catalog={catalog} progress={progress} running={running} />
      ))}
    </>
  );
}

function Answer(props: { catalog: Catalog; progress: Progress; running: boolean }) {
  const { statement, outcome } = props.progress;
  const live = props.progress.live && props.running;
  const grid = "rows" in outcome ? outcome : undefined;
  const part = grid && grid.total !== grid.rows.length ? ` (${count(grid.rows.length)} rows)` : "";
  return (
    <section class="card answer" aria-label="Result">
      <header>
        {live && <span class="badge live">Live</span>}
        <code>{statement}</code>
        {grid && (
          <div class="actions">
            {(["csv", "json"] as const).map((format) => (
              <button type="button" onClick={() => download(grid, format)}>
                {format.toUpperCase() + part}
              </button>
            ))}
            {/^(select|with)\b/i.test(statement) && (
              <AddToDashboard catalog={props.catalog} title="Query" query={statement} />
            )}
          </div>
        )}
      </header>
      <Shown outcome={outcome} nothing={live ? "Waiting for rows" : "No rows"} />
    </section>
  );
}
