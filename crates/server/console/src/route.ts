// Pages have addresses like #/dashboards/SHOP.

import { useEffect, useState } from "preact/hooks";

export type Page = "dashboards" | "editor" | "catalog" | "flow" | "set-aside" | "cluster";

export function link(page: Page, name?: string) {
  return name === undefined ? `#/${page}` : `#/${page}/${encodeURIComponent(name)}`;
}

export function go(page: Page, name?: string) {
  location.hash = link(page, name);
}

export function useRoute(): [page: string, name: string | undefined] {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => addEventListener("hashchange", () => setHash(location.hash)), []);
  const [, page, name] = hash.split("/");
  try {
    return [page || "dashboards", name && decodeURIComponent(name)];
  } catch {
    return [page || "dashboards", name];
  }
}
