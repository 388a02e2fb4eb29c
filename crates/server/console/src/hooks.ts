// The server's data, as state of components.

import { useEffect, useState } from "preact/hooks";
import { execute, request } from "./socket";
import type { Fault, Outcome, Progress, QueryStatus, Result, Status } from "./types";

/** The results of queries, all from one commit. Each is null until it has come. */
export function useWatch(queries: string[]): (Result | null)[] {
  const key = JSON.stringify(queries);
  const [known, setKnown] = useState(new Map<string, Result | null>());
  useEffect(() => {
    const queries: string[] = JSON.parse(key);
    return request<(Result | null)[]>({ ask: "watch", queries }, (changes) =>
      setKnown((old) => new Map(queries.map((q, at) => [q, changes[at] ?? old.get(q) ?? null]))),
    );
  }, [key]);
  return queries.map((query) => known.get(query) ?? null);
}

/** Of a statement that changes nothing, and so is run again on each new connection. */
export function useOutcome(sql: string): Outcome | null {
  const [known, setKnown] = useState<{ sql: string; outcome: Outcome }>();
  useEffect(() => {
    const hear = (got: Progress | null) => got && setKnown({ sql, outcome: got.outcome });
    return request({ ask: "run", sql }, hear);
  }, [sql]);
  return known?.sql === sql ? known.outcome : null;
}

export type Gauges = QueryStatus & { rate: number | null };

/** Each query's status by its id, with the rows that it takes in a second. */
export function useStatus() {
  const [state, setState] = useState({
    queries: new Map<string, Gauges>(),
    notices: [] as string[],
  });
  useEffect(() => {
    let last: Status | undefined;
    return request<Status>({ ask: "status" }, (status) => {
      const before = new Map(last?.queries.map((query) => [query.id, query.rows]));
      const seconds = (status.now - (last?.now ?? 0)) / 1000;
      const gauges = status.queries.map((query): [string, Gauges] => {
        const rows = query.rows - (before.get(query.id) ?? Number.NaN);
        return [query.id, { ...query, rate: rows >= 0 ? rows / seconds : null }];
      });
      last = status;
      setState({ queries: new Map(gauges), notices: status.notices });
    });
  }, []);
  return state;
}

/** A way to execute statements for a button, and why the last one failed. */
export function useAction() {
  const [fault, setFault] = useState<Fault>();
  const act = async (sql: string, then?: () => void) => {
    const outcome = await execute(sql);
    setFault("error" in outcome ? outcome.error : undefined);
    if (!("error" in outcome)) then?.();
  };
  return [act, fault] as const;
}
