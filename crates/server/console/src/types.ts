// What the server sends.

export type ColumnKind = "number" | "time" | "millis" | "text" | "json";
export type Column = { name: string; type: string; kind: ColumnKind };
export type Cell = string | null;

export type Grid = {
  columns: Column[];
  rows: Cell[][];
  /** Of the whole result. Null if there are more than `rows`, but uncounted. */
  total: number | null;
  /** Why a row is missing. */
  fault: string | null;
};

export type Fault = { message: string; hint: string | null; place: [number, number] | null };
export type Failure = { error: Fault };
export type Result = Grid | Failure;
export type Outcome = Result | { message: string };
export type Progress = { index: number; statement: string; live: boolean; outcome: Outcome };

export type Chart = "number" | "table" | "bars" | "series";
export type Panel = { title: string; chart: Chart | null; query: string };
export type Dashboard = { name: string; panels: Panel[] };

export type Relation = {
  name: string;
  kind: "stream" | "table" | "view";
  columns: Column[];
  key: number[];
  storage: string | null;
  statement: string;
};
export type Query = { id: string; sources: string[]; target: string; paused: boolean };

export type Catalog = {
  user: string | null;
  mayChange: boolean;
  relations: Relation[];
  queries: Query[];
  dashboards: Dashboard[];
};

export type QueryStatus = {
  id: string;
  failure: string | null;
  rows: number;
  lag: number;
  stateBytes: number;
  watermark: number | null;
  setAside: number;
};
export type Status = { now: number; queries: QueryStatus[]; notices: string[] };
