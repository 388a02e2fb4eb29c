import { Graph, layout } from "@dagrejs/dagre";
import { useMemo } from "preact/hooks";
import { bytes, compact, watermark } from "../format";
import { type Gauges, useStatus } from "../hooks";
import { Empty } from "../parts";
import { link } from "../route";
import type { Catalog } from "../types";

const WIDTH = 224;
const HEIGHTS = { source: 64, derived: 128 };

/** Of the queries that write one relation. */
export function readings(all: Gauges[]): [label: string, value: string][] {
  const sum = (show: (total: number) => string, part: (own: Gauges) => number | null) => {
    const parts = all.flatMap((own) => part(own) ?? []);
    return parts.length ? show(parts.reduce((a, b) => a + b)) : "–";
  };
  const marks = all.flatMap((own) => own.watermark ?? []);
  return [
    ["Rows/s", sum(compact, (own) => own.rate)],
    ["Lag", sum(compact, (own) => own.lag)],
    ["Watermark", watermark(marks.length ? Math.min(...marks) : null)],
    ["State", sum(bytes, (own) => own.stateBytes)],
  ];
}

function arrange({ relations, queries }: Catalog) {
  const graph = new Graph().setGraph({ rankdir: "LR", nodesep: 24, ranksep: 64 });
  const edges = queries.flatMap((query) => query.sources.map((source) => ({ query, source })));
  // The processing log is shown only if something reads it.
  const shown = relations.filter(({ name }, at) => at > 0 || edges.some((e) => e.source === name));
  const nodes = shown.map((relation) => {
    const writers = queries.filter((query) => query.target === relation.name);
    const box = {
      width: WIDTH,
      height: HEIGHTS[writers.length ? "derived" : "source"],
      x: 0,
      y: 0,
    };
    graph.setNode(relation.name, box);
    return { relation, writers, box };
  });
  for (const { source, query } of edges) graph.setEdge(source, query.target, {});
  if (nodes.length) layout(graph);
  const curves = edges.map(({ source, query }) => {
    const [from, to] = [graph.node(source), graph.node(query.target)];
    const [left, right] = [from.x + WIDTH / 2, to.x - WIDTH / 2];
    const middle = right - 32;
    const path = `M${left},${from.y}H${middle - 32}C${middle},${from.y} ${middle},${to.y} ${right},${to.y}`;
    return { path, id: query.id };
  });
  return { nodes, curves, width: graph.graph().width, height: graph.graph().height };
}

export function Flow({ catalog }: { catalog: Catalog }) {
  const { nodes, curves, width, height } = useMemo(() => arrange(catalog), [catalog]);
  const status = useStatus();
  if (nodes.length === 0) {
    return (
      <Empty title="Nothing flows yet">
        <p>
          Create a stream and a view of it in the <a href={link("editor")}>editor</a>, and they
          appear here.
        </p>
      </Empty>
    );
  }
  return (
    <>
      <div class="bar">
        <h1>Flow</h1>
        <span class="note">Open a box for its plan, or to pause it</span>
      </div>
      {status.notices.map((notice) => (
        <p class="note warning">{notice}</p>
      ))}
      <div class="flow">
        <div style={{ width: `${width}px`, height: `${height}px` }}>
          <svg width={width} height={height} aria-hidden="true">
            {curves.map(({ path, id }) => (
              <path d={path} class={status.queries.get(id)?.rate ? "moving" : ""} />
            ))}
          </svg>
          {nodes.map(({ relation: { name, kind, storage }, writers, box }) => {
            const gauges = writers.flatMap(({ id }) => status.queries.get(id) ?? []);
            const failed = gauges.some((own) => own.failure) && "failed";
            const state = failed || (writers.some((own) => own.paused) && "paused") || kind;
            const style = {
              left: `${box.x - WIDTH / 2}px`,
              top: `${box.y - box.height / 2}px`,
              width: `${WIDTH}px`,
              height: `${box.height}px`,
            };
            return (
              <a key={name} class="card node" style={style} href={link("catalog", name)}>
                <header>
                  <h2>{name}</h2>
                  <span class={`badge ${state}`}>{state}</span>
                </header>
                {writers.length === 0 ? (
                  <p class="note">{storage}</p>
                ) : (
                  <dl>
                    {readings(gauges).map(([label, value]) => (
                      <div>
                        <dt>{label}</dt>
                        <dd>{value}</dd>
                      </div>
                    ))}
                  </dl>
                )}
              </a>
            );
          })}
        </div>
      </div>
    </>
  );
}
