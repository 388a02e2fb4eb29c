// A `freshet` process in a directory of its own.

import assert from "node:assert/strict";
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";

const FRESHET = resolve(process.env.FRESHET ?? "../../../target/debug/freshet");

export class Server {
  #directory = mkdtempSync(join(tmpdir(), "freshet-console-"));
  #process?: ChildProcess;
  #address = "127.0.0.1:0";

  get url() {
    return `http://${this.#address}/`;
  }

  write(name: string, text: string) {
    writeFileSync(join(this.#directory, name), text);
  }

  addUser(name: string, password: string) {
    const options = { cwd: this.#directory, input: password, stdio: "pipe" } as const;
    execFileSync(FRESHET, ["user", "add", name], options);
  }

  /** After the first time, it listens where it did before. */
  async start(...args: string[]) {
    const ports = ["--listen", this.#address, "--pg-listen", "127.0.0.1:0"];
    const child = spawn(FRESHET, [...args, ...ports], { cwd: this.#directory });
    this.#process = child;
    let said = "";
    this.#address = await new Promise((listening, failed) => {
      const hear = (line: string) => {
        said += `${line}\n`;
        const address = /(?:"http":"|http:\/\/)([\d.:]+)/.exec(line)?.[1];
        if (address) listening(address);
      };
      for (const input of [child.stdout, child.stderr]) createInterface({ input }).on("line", hear);
      child.on("error", failed).on("close", () => failed(new Error(said)));
    });
  }

  async stop() {
    const child = this.#process;
    if (child?.kill()) await once(child, "exit");
  }

  async remove() {
    await this.stop();
    rmSync(this.#directory, { recursive: true });
  }

  /** Through the REST API, and so not through the page. */
  async execute(ksql: string) {
    const headers = { connection: "close" };
    const body = JSON.stringify({ ksql });
    const response = await fetch(`${this.url}ksql`, { method: "POST", headers, body });
    assert.ok(response.ok, await response.text());
  }
}
