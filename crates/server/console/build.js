// Bundles the sources into dist/, which the server embeds, with the licences of what went in.

import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const { metafile } = await build({
  entryPoints: ["src/main.tsx"],
  outdir: "dist",
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  legalComments: "none",
  metafile: true,
});

const directory = (input) => input.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? [];
const packages = [...new Set(Object.keys(metafile.inputs).flatMap(directory))].sort();
const licences = packages.map((path) => {
  const file = readdirSync(path).find((name) => /^licen[cs]e/i.test(name));
  return `${path.replace("node_modules/", "")}\n\n${readFileSync(`${path}/${file}`, "utf8")}`;
});
writeFileSync("dist/licences.txt", licences.join("\n\n"));
