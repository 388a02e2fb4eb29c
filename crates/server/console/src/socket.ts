// The one connection to the server, which is made again whenever it is lost.

import type { Catalog, Failure, Outcome, Progress } from "./types";

type Ask =
  { ask: "watch"; queries: string[] } | { ask: "run" | "check"; sql: string } | { ask: "status" };

type Request = {
  ask: Ask;
  hear: (body: never) => void;
  /** A request that has this is not repeated on the next connection. */
  lost?: () => void;
};

export type Link = { connected: boolean; catalog?: Catalog };

const RETRY_MILLIS = 1000;
/** The server sends something every 15 seconds, so a longer silence is a broken network. */
const SILENCE_MILLIS = 40_000;
const CATALOG_ID = 0;

const requests = new Map<number, Request>();
let lastId = CATALOG_ID;
let socket: WebSocket | undefined;

export function connect(changed: (link: Link) => void, catalog?: Catalog) {
  const address = new URL("console/socket", location.origin + location.pathname);
  address.protocol = address.protocol.replace("http", "ws");
  const opening = new WebSocket(address);
  const lose = () => {
    clearTimeout(silence);
    opening.onclose = null;
    opening.close();
    socket = undefined;
    for (const request of requests.values()) request.lost?.();
    changed({ connected: false, catalog });
    setTimeout(() => connect(changed, catalog), RETRY_MILLIS);
  };
  let silence = setTimeout(lose, SILENCE_MILLIS);
  opening.onopen = () => {
    socket = opening;
    for (const [id, { ask }] of requests) opening.send(JSON.stringify({ id, ...ask }));
  };
  opening.onmessage = (event) => {
    clearTimeout(silence);
    silence = setTimeout(lose, SILENCE_MILLIS);
    const { id, body } = JSON.parse(event.data);
    if (id !== CATALOG_ID) return requests.get(id)?.hear(body as never);
    catalog = body;
    changed({ connected: true, catalog });
  };
  opening.onclose = lose;
}

/** Gives `hear` each reply, until the function that it returns is called. */
export function request<Body>(ask: Ask, hear: (body: Body) => void, lost?: () => void) {
  const id = ++lastId;
  requests.set(id, { ask, hear, lost });
  socket?.send(JSON.stringify({ id, ...ask }));
  return () => {
    if (requests.delete(id)) socket?.send(JSON.stringify({ id, ask: "cancel" }));
  };
}

/** Runs a script once: a lost connection ends it with an error. */
export function run(sql: string, hear: (progress: Progress) => void, ended: () => void) {
  let next = 0;
  const end = () => {
    cancel();
    ended();
  };
  const cancel = request<Progress | null>(
    { ask: "run", sql },
    (progress) => {
      if (!progress) return end();
      next = progress.index + 1;
      hear(progress);
    },
    () => {
      const hint = "The statement may or may not have taken effect.";
      const error = { message: "the connection to the server was lost", hint, place: null };
      hear({ index: next, statement: "", live: false, outcome: { error } });
      end();
    },
  );
  return cancel;
}

/** The outcome of a script's last statement, or of the one that failed. */
export function execute(sql: string) {
  return new Promise<Outcome>((resolve) => {
    let last: Outcome = { message: "" };
    const keep = ({ outcome }: Progress) => {
      last = outcome;
    };
    run(sql, keep, () => resolve(last));
  });
}

export function check(sql: string) {
  return new Promise<Failure | null>((resolve) => {
    const answer = (failure: Failure | null = null) => {
      cancel();
      resolve(failure);
    };
    const cancel = request({ ask: "check", sql }, answer, answer);
  });
}
