// Speaks to the plugin without ocm, and watches ocm speak to it.
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { until } from "./wait.mjs";

export class JobsFolder {
  constructor(gateway) {
    this.path = path.join(gateway.state, "ocm/jobs");
  }

  get instance() {
    return JSON.parse(fs.readFileSync(path.join(this.path, "gateway.json"), "utf8")).instance;
  }

  /** All but the file by which the plugin announces itself. */
  files() {
    return fs.readdirSync(this.path).filter((name) => name !== "gateway.json");
  }

  async post(text, mode = 0o600) {
    const file = path.join(this.path, randomUUID());
    fs.writeFileSync(`${file}.draft`, text);
    fs.chmodSync(`${file}.draft`, mode);
    fs.renameSync(`${file}.draft`, `${file}.job`);
    await until("the plugin's answer", () => fs.existsSync(`${file}.done`) && !fs.existsSync(`${file}.taken`), 900_000);
    const answer = JSON.parse(fs.readFileSync(`${file}.done`, "utf8"));
    fs.rmSync(`${file}.done`);
    return answer;
  }

  ask(key, sessionId, job, records = [], mode = 0o600) {
    const head = { instance: this.instance, until: Date.now() + 60_000, agentId: "main", sessionKey: key, sessionId, ...job };
    return this.post([head, ...records].map((line) => `${JSON.stringify(line)}\n`).join(""), mode);
  }

  /** Calls `act` once, as soon as the plugin has taken the `nth` job of this `op`. */
  onTaken(op, nth, act) {
    const seen = new Set();
    const watcher = fs.watch(this.path, (_, name) => {
      if (!/\.(job|taken)$/.test(name) || this.#opOf(name) !== op) return;
      seen.add(path.parse(name).name);
      if (seen.size < nth || !name.endsWith(".taken")) return;
      watcher.close();
      act();
    });
    return watcher;
  }

  #opOf(name) {
    try {
      return /"op":"(\w+)"/.exec(fs.readFileSync(path.join(this.path, name), "utf8"))?.[1];
    } catch {
      return undefined;
    }
  }
}
